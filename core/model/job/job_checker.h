/* What the files that validate a job share. */
#pragma once

#include "base/data/hash.h"
#include "model/job/job_validate.h"

typedef struct {
    const JobLimits *limits;
    JobProblems *problems;
    size_t error_count;
    const Job *job;
    const Group *group; /* those that the present record is in, or NULL */
    const Task *task;
    Hash group_ports, task_ports, volumes, tasks; /* theirs, by name */
    JobProblem here;                              /* only its way inwards is kept up to date */
} Checker;

/* These report on the present record, or on one that it holds after checker_enter. `member` points to the field
 * in question, whose name then starts the message, or is NULL. */
void refuse(Checker *checker, const void *member, const char *format, ...) PRINTF_LIKE(3, 4);
void caution(Checker *checker, const void *member, const char *format, ...) PRINTF_LIKE(3, 4);
/* Reports and frees the error, if there is one. */
void refuse_error(Checker *checker, const void *member, Error *error);

void checker_enter(Checker *checker, const void *member, const void *record);
void checker_leave(Checker *checker);

/* These return whether the member is right. */
bool require_text(Checker *checker, char *const *member);
bool require_range(Checker *checker, const int64_t *member, int64_t lowest, int64_t highest);
/* `choices` are separated by commas. An empty member passes. */
bool require_choice(Checker *checker, char *const *member, const char *choices);
/* No two records of the list have the same label. */
void require_distinct_labels(Checker *checker, const void *list);

/* The rules for one type of record. A table of them ends with zeros. */
typedef struct {
    const Type *type;
    void (*check)(Checker *checker, const void *record);
} RecordRules;
extern const RecordRules job_rules[], batch_rules[], task_rules[], service_rules[];

/* Reports the field of the present record if orch does not act on it. Returns false if it is refused. */
bool check_support(Checker *checker, const void *record, const Field *field);

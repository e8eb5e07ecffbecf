/* Says what is wrong with the allocations that are placed, from what their nodes have reported. */
#pragma once

#include "scheduler/eval_pass.h"
#include "scheduler/explain.h"

typedef struct HealthSurvey HealthSurvey;

/* Borrows the pass. */
HealthSurvey *health_survey_new(const EvalPass *pass);
/* Returns false if the effort ran out first. */
bool health_survey_continue(HealthSurvey *survey, int64_t last_effort);
/* Accepts NULL. */
void health_survey_free(HealthSurvey *survey);

/* The rest are for a survey that is done. This is how many of the group have failed and will not be replaced. */
int64_t health_survey_given_up(const HealthSurvey *survey, const GroupPass *group);
/* How many of the job's allocations are wanted and not running well. */
int64_t health_survey_troubled(const HealthSurvey *survey);
/* Adds the group's troubles to its reasons and advice. If its verdict is VERDICT_PLACED, the worst takes its place. */
void health_survey_explain(const HealthSurvey *survey, const GroupPass *group, GroupExplanation *out);

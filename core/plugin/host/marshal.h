/* Turns the arguments and results of a method into value trees, in which they cross to and from an isolated plugin.
 * A layout describes a plain C struct, such as one of the SDK's; model/record/record.h describes the core's own
 * records. */
#pragma once

#include "plugin/isolate/message.h"

typedef struct Layout Layout;

typedef enum {
    MEMBER_NUMBER, /* a bool, an enum or a signed integer */
    MEMBER_CHARS,  /* char[] */
    MEMBER_INLINE, /* a struct of `layout` */
    /* These borrow, and so are for arguments only. */
    MEMBER_TEXT,    /* const char * */
    MEMBER_TEXTS,   /* const char *const *, which ends with NULL */
    MEMBER_TREE,    /* const OrchValue * */
    MEMBER_STRUCT,  /* a pointer to a struct of `layout` */
    MEMBER_STRUCTS, /* an array of such pointers, which ends with NULL */
    MEMBER_FD,      /* int; at most MESSAGE_MOST_FDS in a call */
    /* These own, and so are for results only, as is a VECTOR. */
    MEMBER_STRING, /* char * */
    MEMBER_VALUE,  /* Value * */
} MemberKind;

typedef struct {
    const char *name;
    MemberKind kind;
    size_t offset, size;
    bool is_vector; /* a VEC, whose items have this kind and size */
    const Layout *layout;
} LayoutMember;

struct Layout {
    size_t size;
    bool starts_with_size;
    const LayoutMember *members; /* ends with a zeroed one */
};

/* clang-format off */
#define MEMBER(Struct, name, KIND, ...)                                                                                \
    {#name, MEMBER_##KIND, offsetof(Struct, name), .size = sizeof(__typeof__(((Struct *)0)->name)), __VA_ARGS__}
#define VECTOR(Struct, name, KIND, ...)                                                                                \
    {#name, MEMBER_##KIND, offsetof(Struct, name), .size = sizeof(__typeof__(*((Struct *)0)->name.items)),             \
     .is_vector = true, __VA_ARGS__}
#define LAYOUT(Struct, ...) {sizeof(Struct), false, (const LayoutMember[]){__VA_ARGS__, {0}}}
/* For a struct of the SDK. Follow it with ENDS_WITH, so that the layout grows when the struct does. */
#define SDK_LAYOUT(Struct, ...) {sizeof(Struct), true, (const LayoutMember[]){__VA_ARGS__, {0}}}
#define ENDS_WITH(Struct, name)                                                                                        \
    _Static_assert(sizeof(Struct) - offsetof(Struct, name) - sizeof(__typeof__(((Struct *)0)->name)) < _Alignof(Struct), \
                   #Struct " has a new member, which needs a row in its layout")
/* clang-format on */

/* What travels beside a tree, and what a struct that was read from one points to. */
typedef struct {
    MessageFds fds; /* borrowed */
    VEC(void *) blocks;
} Attachments;

void attachments_free(Attachments *attachments);
#define AUTO_ATTACHMENTS CLEANUP(attachments_free)

/* In all of these, a NULL layout has no members. */
Value *marshal(const Layout *layout, const void *from, Attachments *attachments);
/* Sets each member of the layout; those that are absent or of the wrong kind become zero or empty. Members that borrow
 * point into the tree and the attachments. */
void unmarshal(const Layout *layout, const Value *value, void *to, Attachments *attachments);
/* Frees and zeroes the members that own. */
void layout_free(const Layout *layout, void *results);

/* Doubly linked lists whose links live inside the items. Zeroed, a list is empty and a link is in none. */
#pragma once

#include "base/data/macros.h"

typedef struct Link Link;

typedef struct {
    Link *first, *last;
    size_t count;
} List;

struct Link {
    Link *previous, *next;
    List *list;
};

/* Takes the link out of its list, if it is in one. */
static inline void link_remove(Link *link)
{
    List *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (Link){0};
}

/* Moves the link to the end of the list, from wherever it was. */
static inline void list_append(List *list, Link *link)
{
    link_remove(link);
    *link = (Link){.previous = list->last, .list = list};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

/* What the routes for volumes share. */
#pragma once

#include "api/request/route.h"

/* The volume whose id is the request's argument, if it is in the request's namespace and the route's permission holds.
 */
MUST_USE Error *request_find_volume(const Request *request, const Volume **volume);
/* As a value of the answer, with the allocations that use it. */
void request_write_volume(Request *request, const Volume *volume);

/* Gives a new volume its node and that node's pool: the node that it names, if that will do, or else the best. */
MUST_USE Error *volume_choose_node(const State *state, Volume *volume);
/* An error unless the node is there to do an operation. */
MUST_USE Error *volume_need_node(const State *state, const Volume *volume);

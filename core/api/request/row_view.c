/* Chooses the view for a row of any table. */
#include "api/request/views.h"

const void *row_view(const State *state, Table table, const void *row, RowView *view)
{
    const JobEntry *entry;
    switch (table) {
    case TABLE_JOBS:
        entry = state_job_entry(state, job_row_job(row)->namespace_name, job_row_job(row)->id);
        if (!job_entry_job(entry))
            return NULL;
        view->job = job_view(entry, job_entry_job(entry));
        return view;
    case TABLE_ALLOCS:
        view->alloc = alloc_view(state, row);
        return view;
    case TABLE_NODES:
        view->node = node_view(state, row);
        return view;
    case TABLE_VOLUMES:
        view->volume = volume_view(state, row);
        return view;
    default:
        return row;
    }
}

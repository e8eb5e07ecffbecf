/* Reads the file that `volume create` and `volume register` take: the older HCL, or its JSON form. */
#pragma once

#include "model/cluster/volume.h"

/* `name` is for messages. The error has every problem, with its place. */
MUST_USE Error *volume_spec_read(const char *name, const Buf *text, Volume **volume);

/* Writes a .tar.gz of small files. libarchive would slow the start of every command. */
#pragma once

#include "base/data/buf.h"

/* Appends a file to an archive that is not compressed yet. A name is cut at 99 bytes, and its folder at 154. */
void tarball_add(Buf *tar, const char *folder, const char *name, const Buf *content);
/* Ends the archive, and appends it compressed. */
void tarball_finish(Buf *tar, Buf *out);

/* Files that arrive compressed. */
#ifndef FG_FORMATS_GZIP_H
#define FG_FORMATS_GZIP_H

#include "factord/formats.h"

/* Replaces a gzipped file, of one member or several, by its contents in the arena. Leaves any other
 * file as it is. Refuses contents past FG_MAX_FILE_BYTES as FG_TOO_LARGE. */
fg_status fg_gunzip(fg_context *context, fg_arena *arena, fg_file *file);

#endif

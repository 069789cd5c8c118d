/* greenlet, the extension module on which gevent and eventlet run their coroutines. */
#ifndef RUNTIMES_PYTHON_GREENLET_H
#define RUNTIMES_PYTHON_GREENLET_H

#include "elf/image.h"

/* The code that a greenlet's first frame runs; an empty range for any other file. */
struct range greenlet_first_frame(const struct image *image);

#endif

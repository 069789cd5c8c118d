/*
 * Reads a blob from the folder of a file URL. That may be on a network file system whose server
 * is down, so the wait is bounded as that of a download is.
 */
#ifndef STORE_MOUNTED_H
#define STORE_MOUNTED_H

#include "store/download.h"

/* As download_run, with the status 200 or 404. It is not cancelled before its timeout. */
bool mounted_read(struct download *download, struct deltac_error *err);

#endif

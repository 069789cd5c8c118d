/*
 * The payload of an RPM package, as a stream that ends by checking the header's SHA-256 of it.
 * libarchive only passes over the headers, and rpm writes zstd without a checksum.
 */
#ifndef ARCHIVE_RPM_H
#define ARCHIVE_RPM_H

#include "archive/hashed.h"

/* Reads past the headers. Packages from before rpm 4.14 state no digest. */
bool rpm_payload_open(struct hashed_stream *payload, struct stream *source);

#endif

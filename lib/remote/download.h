/*
 * URLs and HTTP requests, through libcurl, which is opened at the first use. Errors never hold
 * any part of a URL but its host, since the rest may be a secret.
 */
#ifndef REMOTE_DOWNLOAD_H
#define REMOTE_DOWNLOAD_H

#include "base/error.h"
#include "base/vec.h"

enum scheme {
	SCHEME_HTTP,
	SCHEME_HTTPS,
	SCHEME_FILE,
};

/* The URL of a folder. It owns its strings until folder_url_free. */
struct folder_url {
	enum scheme scheme;
	char *base;  /* without the query; with SCHEME_FILE, a path */
	char *query; /* or NULL */
	char *shown; /* without credentials and query */
};

/* Needs no libcurl. */
bool url_scheme(const char *text, enum scheme *scheme, struct deltac_error *err);

/* Call it before those below, and from one thread at a time. */
bool download_init(struct deltac_error *err);

/* Free the result even after a failure. `alias` is shown if the URL cannot be, safely. */
bool folder_url_parse(struct folder_url *url, const char *text, const char *alias,
		      struct deltac_error *err);
void folder_url_free(struct folder_url *url);

/* Keeps connections open between requests. It is for one thread at a time. */
struct connection;

struct connection *connection_new(void);
void connection_free(struct connection *connection);

struct download {
	const struct folder_url *folder;
	const char *name;
	uint64_t max_bytes; /* after a Content-Encoding is undone */
	uint64_t timeout_ns;
	/* Is asked about once a second. */
	bool (*is_cancelled)(const void *context);
	const void *context;

	long status;   /* the result: HTTP's code */
	byte_vec body; /* only with 200; the caller frees it */
};

/* True if the server has given a whole answer, whatever its status. */
bool download_run(struct connection *connection, struct download *download,
		  struct deltac_error *err);

/* The same for SCHEME_FILE, with the status 200 or 404. It is not cancelled before its timeout. */
bool download_from_file_url(struct download *download, struct deltac_error *err);

#endif

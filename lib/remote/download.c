/* Parses URLs, and makes GET requests that are bounded in time, size and protocol. */
#include "remote/download.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/lazy.h"
#include "config.h"

#define MAX_REDIRECTS 5L
/* An error page is read to its end only so that the connection can be used again. */
#define MAX_PAGE_BYTES (64U << 10)

#define CURL_FUNCTIONS(X)     \
	X(curl_easy_cleanup)  \
	X(curl_easy_getinfo)  \
	X(curl_easy_init)     \
	X(curl_easy_perform)  \
	X(curl_easy_setopt)   \
	X(curl_easy_strerror) \
	X(curl_global_init)   \
	X(curl_url)           \
	X(curl_url_cleanup)   \
	X(curl_url_get)       \
	X(curl_url_set)
/* curl.h wraps these two in macros, which cannot call through a pointer. */
#undef curl_easy_getinfo
#undef curl_easy_setopt
LAZY_LIBRARY(lib, "libcurl.so.4", CURL_FUNCTIONS);

#define set(connection, option, value) \
	(lib.curl_easy_setopt((connection)->curl, CURLOPT_##option, value) == CURLE_OK)

struct connection {
	CURL *curl;
	char detail[CURL_ERROR_SIZE];
	struct download *download;
	uint64_t received;
};

bool download_init(struct deltac_error *err)
{
	return lazy_open(&lib_library, err) &&
	       (lib.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
		fail(err, DELTAC_SYSTEM, "cannot set up libcurl"));
}

static void drop_url(CURLU **url)
{
	lib.curl_url_cleanup(*url);
}

/* Returns the part without its trailing slashes, or NULL. libcurl allocates with malloc. */
static char *part_of(CURLU *url, CURLUPart part, unsigned int flags)
{
	char *text = NULL;

	lib.curl_url_get(url, part, &text, flags);
	for (size_t size = text ? strlen(text) : 0; size > 1 && text[size - 1] == '/';)
		text[--size] = '\0';
	return text;
}

bool url_scheme(const char *text, enum scheme *scheme, struct deltac_error *err)
{
	static const char *const prefixes[] = {
		[SCHEME_HTTP] = "http://", [SCHEME_HTTPS] = "https://", [SCHEME_FILE] = "file://"
	};

	for (size_t i = 0; i < ARRAY_LEN(prefixes); i++) {
		*scheme = i;
		if (strncasecmp(text, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return fail(err, DELTAC_INVALID, "it does not begin with http://, https:// or file://");
}

/* A password with a bare /, ? or # ends the host's part early, and passes for a port and a path. */
static bool may_hide_password(const char *text)
{
	const char *host = strstr(text, "//") + 2;

	return *host != '/' && strchr(host + strcspn(host, "/?#"), '@');
}

bool folder_url_parse(struct folder_url *url, const char *text, const char *alias,
		      struct deltac_error *err)
{
	scoped(drop_url) CURLU *parts = lib.curl_url();

	*url = (struct folder_url){ 0 };
	if (!parts)
		return fail_memory(err);
	if (!url_scheme(text, &url->scheme, err))
		return false;
	if (lib.curl_url_set(parts, CURLUPART_URL, text, 0) != CURLUE_OK)
		return fail(err, DELTAC_INVALID, "it is malformed");
	lib.curl_url_get(parts, CURLUPART_QUERY, &url->query, 0);
	lib.curl_url_set(parts, CURLUPART_QUERY, NULL, 0);
	lib.curl_url_set(parts, CURLUPART_FRAGMENT, NULL, 0);
	url->base = url->scheme == SCHEME_FILE ? part_of(parts, CURLUPART_PATH, CURLU_URLDECODE)
					       : part_of(parts, CURLUPART_URL, 0);
	lib.curl_url_set(parts, CURLUPART_USER, NULL, 0);
	lib.curl_url_set(parts, CURLUPART_PASSWORD, NULL, 0);
	url->shown = may_hide_password(text) ? strdup(alias) : part_of(parts, CURLUPART_URL, 0);
	return (url->base && url->shown) || fail(err, DELTAC_INVALID, "it is malformed");
}

void folder_url_free(struct folder_url *url)
{
	free(url->base);
	free(url->query);
	free(url->shown);
	*url = (struct folder_url){ 0 };
}

static long status_of(const struct connection *c)
{
	long status = 0;

	lib.curl_easy_getinfo(c->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t receive(char *data, size_t one, size_t size, void *connection)
{
	struct connection *c = connection;
	struct download *download = c->download;

	size *= one;
	c->received += size;
	if (status_of(c) != 200)
		return c->received <= MAX_PAGE_BYTES ? size : 0;
	return c->received <= download->max_bytes && bytes_append(&download->body, data, size)
		       ? size
		       : 0;
}

static int check_cancelled(void *connection, curl_off_t to_receive, curl_off_t received,
			   curl_off_t to_send, curl_off_t sent)
{
	const struct download *download = ((struct connection *)connection)->download;

	(void)to_receive, (void)received, (void)to_send, (void)sent;
	return download->is_cancelled(download->context);
}

/* libcurl leaves these variables to its caller. They mean here what they mean to curl(1). */
static bool choose_authorities(struct connection *c)
{
	const char *bundle = secure_getenv("CURL_CA_BUNDLE");
	const char *folder = secure_getenv("SSL_CERT_DIR");
	const char *file = secure_getenv("SSL_CERT_FILE");

	if (bundle && *bundle)
		return set(c, CAINFO, bundle);
	/* Not every TLS library takes a folder. */
	if (folder && *folder)
		(void)set(c, CAPATH, folder);
	return !file || !*file || set(c, CAINFO, file);
}

struct connection *connection_new(void)
{
	struct connection *c = calloc(1, sizeof(*c));

	if (!c || !(c->curl = lib.curl_easy_init()) || !set(c, NOSIGNAL, 1L) ||
	    !set(c, USERAGENT, PACKAGE_NAME "/" PACKAGE_VERSION) ||
	    !set(c, ERRORBUFFER, c->detail) || !set(c, FOLLOWLOCATION, 1L) ||
	    !set(c, MAXREDIRS, MAX_REDIRECTS) || !set(c, WRITEFUNCTION, receive) ||
	    !set(c, WRITEDATA, c) || !set(c, XFERINFOFUNCTION, check_cancelled) ||
	    !set(c, XFERINFODATA, c) || !set(c, NOPROGRESS, 0L) || !set(c, ACCEPT_ENCODING, "") ||
	    !choose_authorities(c)) {
		connection_free(c);
		return NULL;
	}
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Otherwise a request that has timed out still waits for a stuck DNS query. */
	(void)set(c, QUICK_EXIT, 1L);
#endif
	return c;
}

void connection_free(struct connection *connection)
{
	if (connection)
		lib.curl_easy_cleanup(connection->curl);
	free(connection);
}

/* The list holds for redirects too, so none leaves HTTP, and none drops TLS. */
static bool limit_protocols(struct connection *c, enum scheme scheme)
{
#if LIBCURL_VERSION_NUM >= 0x075500
	return set(c, PROTOCOLS_STR, scheme == SCHEME_HTTP ? "http,https" : "https");
#else
	return set(c, PROTOCOLS,
		   (long)(CURLPROTO_HTTPS | (scheme == SCHEME_HTTP ? CURLPROTO_HTTP : 0)));
#endif
}

static bool explain(const struct connection *c, CURLcode code, struct deltac_error *err)
{
	switch (code) {
	case CURLE_OPERATION_TIMEDOUT:
	case CURLE_ABORTED_BY_CALLBACK:
		return fail(err, DELTAC_SYSTEM, "the server is too slow");
	case CURLE_WRITE_ERROR:
		return c->received > c->download->max_bytes
			       ? fail(err, DELTAC_TOO_LARGE,
				      "the answer is longer than %" PRIu64 " bytes",
				      c->download->max_bytes)
			       : fail_memory(err);
	case CURLE_BAD_CONTENT_ENCODING:
		return fail(err, DELTAC_CORRUPT,
			    "its Content-Encoding is unknown to libcurl, or damaged");
	case CURLE_UNSUPPORTED_PROTOCOL:
		return fail(err, DELTAC_INVALID,
			    "the server speaks or redirects to another protocol");
	/* Only these details are known to quote no URL. */
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return fail(err, DELTAC_SYSTEM, "%s",
			    *c->detail ? c->detail : lib.curl_easy_strerror(code));
	default:
		return fail(err, DELTAC_SYSTEM, "%s", lib.curl_easy_strerror(code));
	}
}

/* With NOSIGNAL, some TLS libraries raise SIGPIPE on a connection that the server has closed. */
static CURLcode perform(struct connection *c)
{
	sigset_t pipe, before;
	CURLcode code;

	sigemptyset(&pipe);
	sigaddset(&pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe, &before);
	code = lib.curl_easy_perform(c->curl);
	sigtimedwait(&pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code;
}

bool download_run(struct connection *c, struct download *download, struct deltac_error *err)
{
	const struct folder_url *folder = download->folder;
	scoped_free char *url = NULL;
	CURLcode code;

	if (asprintf(&url, "%s/%s%s%s", folder->base, download->name, folder->query ? "?" : "",
		     folder->query ?: "") < 0) {
		url = NULL;
		return fail_memory(err);
	}
	c->download = download;
	c->received = 0;
	if (!limit_protocols(c, folder->scheme) || !set(c, URL, url) ||
	    !set(c, TIMEOUT_MS, (long)(download->timeout_ns / 1000000 + 1)))
		return fail(err, DELTAC_SYSTEM, "cannot set up libcurl");
	code = perform(c);
	download->status = status_of(c);
	return code == CURLE_OK ||
	       ((code == CURLE_WRITE_ERROR || code == CURLE_BAD_CONTENT_ENCODING) &&
		download->status != 200) ||
	       explain(c, code, err);
}

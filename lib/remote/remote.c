/* Asks each server in turn, checks what it sends, and decides what its answer means. */
#include "remote/remote.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "remote/circuit_breaker.h"
#include "remote/download.h"
#include "remote/negative_cache.h"

#define URLS_NAME "DELTAC_URLS"
#define TIMEOUT_NAME "DELTAC_TIMEOUT"
#define SEPARATORS " \t\r\n"
#define MAX_SERVERS 16
#define DEFAULT_TIMEOUT_SECONDS 5
#define MAX_TIMEOUT_SECONDS 3600
#define MISSING_SECONDS 600
/* For so long after it has given a blob, a server's URL is known to be right. */
#define PROVEN_SECONDS (30UL * 24 * 3600)
/* A blob has no more bytes and rows than its file has bytes, but for this many. */
#define SLACK (64U << 10)

#define FROM_DEBUG_FILE SOURCE_BIT(DELTAC_FROM_DEBUG_FILE)
#define FROM_INFERENCE SOURCE_BIT(DELTAC_FROM_INFERENCE)

struct server {
	struct folder_url url;
	struct circuit_breaker breaker;
	atomic_bool was_doubted;
	atomic_bool is_proven; /* it has had a blob, so its URL is right */
	atomic_size_t misses;  /* its answers of 404 */
};

struct remote {
	warning_sink *warn;
	uint64_t daemon_limit_ns;
	struct negative_cache missing;
	atomic_size_t total;

	pthread_mutex_t lock; /* guards the setting up of the servers, and `idle` */
	bool is_set_up;
	string_vec urls;	    /* those of a known scheme */
	size_t places[MAX_SERVERS]; /* theirs in the setting, from 1 */
	size_t count;
	struct server servers[MAX_SERVERS];
	VEC(struct connection *) idle;
};

enum answer {
	ANSWER_BLOB,
	ANSWER_MISSING,
	ANSWER_DOUBTFUL, /* as missing, but `err` has a cause that the user should hear once */
	ANSWER_FAILED,
};

/* One question to one server. */
struct query {
	const struct wanted_blob *wanted;
	struct server *server;
	char name[sizeof("0123456789abcdef" BLOB_SUFFIX)];
	struct attempt attempt;
	struct stored stored;
	struct blob blob;
	struct deltac_error err;
};

static void query_free(struct query *q)
{
	blob_free(&q->blob);
	stored_free(&q->stored);
}

static uint64_t read_timeout_ns(const struct remote *remote)
{
	const char *text = secure_getenv(TIMEOUT_NAME);
	double seconds;
	char *end;

	if (!text || !*text)
		return DEFAULT_TIMEOUT_SECONDS * NS_PER_SECOND;
	seconds = strtod(text, &end);
	if (!*end && seconds > 0 && seconds <= MAX_TIMEOUT_SECONDS)
		return (uint64_t)(seconds * NS_PER_SECOND);
	warn_about(remote->warn, TIMEOUT_NAME,
		   "ignored: it must be a number of seconds, above 0 and at most %d",
		   MAX_TIMEOUT_SECONDS);
	return DEFAULT_TIMEOUT_SECONDS * NS_PER_SECOND;
}

/* A bad URL is named by its place, since there is no telling which part of it is a password. */
static void warn_of_url(const struct remote *remote, size_t place, const struct deltac_error *err)
{
	warn_about(remote->warn, URLS_NAME, "ignoring URL %zu: %s", place, err->cause);
}

/* This needs no libcurl, so a run that fetches nothing still hears of a mistyped scheme. */
static void read_urls(struct remote *remote)
{
	scoped_free char *list = strdup(secure_getenv(URLS_NAME) ?: "");
	char *rest = list;
	struct deltac_error err;
	enum scheme scheme;
	size_t place = 0;

	for (char *word; rest && (word = strsep(&rest, SEPARATORS));) {
		if (!*word)
			continue;
		if (++place > MAX_SERVERS) {
			warn_about(remote->warn, URLS_NAME, "only its first %d URLs are used",
				   MAX_SERVERS);
			return;
		}
		remote->places[remote->urls.len] = place;
		if (!url_scheme(word, &scheme, &err) ||
		    !(strings_add(&remote->urls, word) || fail_memory(&err)))
			warn_of_url(remote, place, &err);
	}
}

static void parse_urls(struct remote *remote)
{
	for (size_t i = 0; i < remote->urls.len; i++) {
		struct folder_url *url = &remote->servers[remote->count].url;
		struct deltac_error err;
		char alias[64];

		snprintf(alias, sizeof(alias), "URL %zu of " URLS_NAME, remote->places[i]);
		if (folder_url_parse(url, remote->urls.at[i], alias, &err)) {
			remote->count++;
			continue;
		}
		folder_url_free(url);
		warn_of_url(remote, remote->places[i], &err);
	}
}

static void read_settings(struct remote *remote)
{
	uint64_t timeout_ns = read_timeout_ns(remote);
	struct deltac_error err;

	if (download_init(&err))
		parse_urls(remote);
	else
		warn_about(remote->warn, URLS_NAME, "ignored: %s", err.cause);
	if (remote->daemon_limit_ns)
		timeout_ns = MIN(timeout_ns, remote->daemon_limit_ns);
	/* Each has its own part of the time, so that a dead server leaves time for the next. */
	for (size_t i = 0; i < remote->count; i++)
		breaker_init(&remote->servers[i].breaker, timeout_ns / remote->count,
			     remote->daemon_limit_ns);
}

/* This opens libcurl, so it is put off until a blob is needed. */
static void set_up(struct remote *remote)
{
	pthread_mutex_lock(&remote->lock);
	if (!remote->is_set_up && remote->urls.len)
		read_settings(remote);
	remote->is_set_up = true;
	pthread_mutex_unlock(&remote->lock);
}

bool remote_is_configured(void)
{
	const char *urls = secure_getenv(URLS_NAME);

	return urls && urls[strspn(urls, SEPARATORS)];
}

struct remote *remote_open(const char *cache_dir, uint64_t daemon_limit_ns, warning_sink *warn)
{
	struct remote *remote;

	if (!remote_is_configured())
		return NULL;
	remote = malloc(sizeof(*remote));
	if (!remote) {
		warn_about(warn, URLS_NAME, "ignored: out of memory");
		return NULL;
	}
	*remote = (struct remote){ .warn = warn,
				   .daemon_limit_ns = daemon_limit_ns,
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	negative_cache_open(&remote->missing, cache_dir);
	read_urls(remote);
	/* Whoever starts a daemon should hear of a bad setting then, and not hours later. */
	if (daemon_limit_ns)
		set_up(remote);
	return remote;
}

static uint64_t hash_url(const struct server *server, uint64_t seed)
{
	return XXH3_64bits_withSeed(server->url.base, strlen(server->url.base), seed);
}

static void note_proven(const struct remote *remote, struct server *server)
{
	if (!atomic_exchange(&server->is_proven, true))
		negative_cache_add(&remote->missing, hash_url(server, 0));
}

/* A wrong path on a live server looks like a folder that lacks every blob. */
static void doubt_unless_proven(const struct remote *remote, struct server *server)
{
	size_t misses = server->misses;

	if (misses && !server->is_proven &&
	    !negative_cache_has(&remote->missing, hash_url(server, 0), PROVEN_SECONDS) &&
	    !server->was_doubted)
		warn_about(
			remote->warn, server->url.shown,
			"no blob was found there, in %zu request%s: check the path in " URLS_NAME,
			misses, misses == 1 ? "" : "s");
}

void remote_close(struct remote *remote)
{
	if (!remote)
		return;
	vec_each (connection, &remote->idle)
		connection_free(*connection);
	vec_free(&remote->idle);
	for (size_t i = 0; i < remote->count; i++) {
		if (!remote->daemon_limit_ns)
			doubt_unless_proven(remote, &remote->servers[i]);
		folder_url_free(&remote->servers[i].url);
	}
	strings_free(&remote->urls);
	negative_cache_close(&remote->missing);
	free(remote);
}

size_t remote_total(const struct remote *remote)
{
	return remote ? remote->total : 0;
}

void fetched_free(struct fetched *fetched)
{
	blob_free(&fetched->blob);
	stored_free(&fetched->stored);
}

static uint64_t size_limit(const struct wanted_blob *wanted)
{
	return MIN(wanted->file_bytes + SLACK, LIMIT_BLOB_BYTES);
}

static bool is_cancelled(const void *attempt)
{
	return attempt_is_cancelled(attempt);
}

static bool run_download(struct remote *remote, struct download *download, struct deltac_error *err)
{
	struct connection *connection;
	bool ok;

	pthread_mutex_lock(&remote->lock);
	connection = remote->idle.len ? remote->idle.at[--remote->idle.len] : connection_new();
	pthread_mutex_unlock(&remote->lock);
	if (!connection)
		return fail(err, DELTAC_SYSTEM, "cannot set up libcurl");
	ok = download_run(connection, download, err);
	pthread_mutex_lock(&remote->lock);
	if (!vec_push(&remote->idle, connection))
		connection_free(connection);
	pthread_mutex_unlock(&remote->lock);
	return ok;
}

static enum answer ask_server(struct remote *remote, struct query *q)
{
	struct download download = { .folder = &q->server->url,
				     .name = q->name,
				     .max_bytes = size_limit(q->wanted),
				     .timeout_ns = q->attempt.timeout_ns,
				     .is_cancelled = is_cancelled,
				     .context = &q->attempt };
	bool ok = download.folder->scheme == SCHEME_FILE
			  ? download_from_file_url(&download, &q->err)
			  : run_download(remote, &download, &q->err);

	q->stored.bytes = download.body;
	if (!ok)
		return ANSWER_FAILED;
	if (download.status == 200)
		return ANSWER_BLOB;
	if (download.status == 404 || download.status == 410) {
		q->server->misses++;
		return ANSWER_MISSING;
	}
	error_set(&q->err, DELTAC_SYSTEM, 0, "HTTP status %ld", download.status);
	/* An object store says so of a missing name, to those who may not list the bucket. */
	return download.status == 403 ? ANSWER_DOUBTFUL : ANSWER_FAILED;
}

static bool check_header(struct query *q)
{
	const struct blob_info *info = &q->stored.info;

	if (!blob_decode_info(&q->stored.bytes, &q->stored.info, &q->err))
		return false;
	if (info->arch != q->wanted->arch ||
	    memcmp(&info->identity.id, &q->wanted->identity.id, sizeof(info->identity.id)) != 0)
		return fail(&q->err, DELTAC_MISMATCH, "it is the blob of another file");
	/* Without the digest, nothing would tie inferred rules to this file's code. */
	if ((info->sources & FROM_INFERENCE || info->inferred_bytes) &&
	    !identity_code_digests(&info->identity))
		return fail(&q->err, DELTAC_CORRUPT, "it has inferred rules but no code digest");
	return info->rows <= size_limit(q->wanted) ||
	       fail(&q->err, DELTAC_TOO_LARGE, "it has more rows than the file can have");
}

/* A rescan opens the path in a stored blob, and a server must not choose what it opens. */
static bool drop_path(struct query *q)
{
	if (!q->blob.path)
		return true;
	free(q->blob.path);
	q->blob.path = NULL;
	if (!blob_encode(&q->blob, 1, &q->stored.bytes, &q->err))
		return false;
	q->stored.info = q->blob.info;
	return true;
}

static enum answer check_blob(struct query *q)
{
	const struct blob_info *info = &q->stored.info;

	if (!check_header(q))
		return ANSWER_FAILED;
	/* Any user can make a file with another's ID, and must not silence the server that way. */
	if (!identity_matches(&info->identity, &q->wanted->identity)) {
		error_set(&q->err, DELTAC_MISMATCH, 0,
			  "it is for another file with the same ID: their digests differ");
		return ANSWER_DOUBTFUL;
	}
	if (!blob_decode(&q->stored.bytes, &q->blob, &q->err) || !drop_path(q)) {
		blob_free(&q->blob);
		return ANSWER_FAILED;
	}
	return info->revision < COMPILER_REVISION || q->wanted->sources & ~info->sources
		       ? ANSWER_MISSING
		       : ANSWER_BLOB;
}

static uint64_t hash_of(const struct server *server, const struct wanted_blob *wanted)
{
	const struct identity *identity = &wanted->identity;
	const uint64_t words[] = { file_key(&identity->id), identity->digest,
				   identity_code_digests(identity), wanted->sources,
				   COMPILER_REVISION };

	return hash_url(server, XXH3_64bits(words, sizeof(words)));
}

static bool is_worth_asking(const struct remote *remote, struct server *server,
			    const struct wanted_blob *wanted)
{
	return !breaker_is_open(&server->breaker) &&
	       !negative_cache_has(&remote->missing, hash_of(server, wanted), MISSING_SECONDS);
}

/* Returns true if the query now has a blob that is good enough. */
static bool ask(struct remote *remote, struct query *q, struct remote_counts *counts)
{
	struct server *server = q->server;
	enum answer answer;

	if (!is_worth_asking(remote, server, q->wanted) ||
	    !attempt_begin(&q->attempt, &server->breaker))
		return false;
	snprintf(q->name, sizeof(q->name), KEY_FORMAT BLOB_SUFFIX,
		 file_key(&q->wanted->identity.id));
	answer = ask_server(remote, q);
	if (answer == ANSWER_BLOB)
		answer = check_blob(q);
	if (answer == ANSWER_FAILED) {
		counts->failed++;
		server->misses = 0;
		if (attempt_fail(&q->attempt))
			warn_about(remote->warn, server->url.shown, "%s: %s; going on without it%s",
				   q->name, q->err.cause,
				   remote->daemon_limit_ns ? " for a while" : "");
		return false;
	}
	attempt_succeed(&q->attempt);
	if (q->stored.bytes.len)
		note_proven(remote, server);
	if (answer == ANSWER_BLOB) {
		counts->fetched++;
		remote->total++;
		return true;
	}
	counts->absent++;
	/* Looking into a folder again costs no more than looking it up in the memory. */
	if (server->url.scheme != SCHEME_FILE)
		negative_cache_add(&remote->missing, hash_of(server, q->wanted));
	if (answer == ANSWER_DOUBTFUL && !atomic_exchange(&server->was_doubted, true))
		warn_about(remote->warn, server->url.shown, "%s: %s; such blobs count as missing",
			   q->name, q->err.cause);
	return false;
}

bool remote_would_ask(struct remote *remote, const struct wanted_blob *wanted)
{
	set_up(remote);
	for (size_t i = 0; i < remote->count; i++)
		if (is_worth_asking(remote, &remote->servers[i], wanted))
			return true;
	return false;
}

bool remote_fetch(struct remote *remote, const struct wanted_blob *wanted, struct fetched *fetched)
{
	set_up(remote);
	for (size_t i = 0; i < remote->count; i++) {
		scoped(query_free) struct query q = { .wanted = wanted,
						      .server = &remote->servers[i] };
		bool is_good = ask(remote, &q, &fetched->counts);

		if (is_good || q.blob.info.sources & FROM_DEBUG_FILE) {
			blob_free(&fetched->blob);
			fetched->blob = q.blob;
			q.blob = (struct blob){ 0 };
		}
		if (is_good) {
			fetched->stored = q.stored;
			q.stored.bytes = (byte_vec){ 0 };
			return true;
		}
	}
	return false;
}

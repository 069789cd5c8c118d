/* Chooses the addresses of a probe's breakpoints, and defines them in tracefs. */
#include "profile/probe.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "arch/decode.h"
#include "base/syscalls.h"
#include "profile/resolver.h"

#define SCANNED_BYTES 4096

/*
 * The breakpoint goes after any leading instructions that older kernels would misread,
 * unless a branch to there would count as a call.
 */
static uint64_t find_breakpoint(const struct image *image, uint64_t function)
{
	const struct range *range = image_code_at(image, function);
	size_t size = range ? MIN(range->end - function, SCANNED_BYTES) : 0, skipped = 0;
	uint8_t code[SCANNED_BYTES];
	struct insn insn;

	if (!size || !image->arch->confuses_uprobes || !image_peek(image, function, code, size))
		return function;
	for (; skipped < size && image->arch->confuses_uprobes(code + skipped);
	     skipped += insn.size) {
		decode(image->arch, code + skipped, size - skipped, function + skipped, &insn);
		if (insn.flow != FLOW_NEXT)
			return function;
	}
	for (size_t at = skipped; skipped && at < size; at += insn.size) {
		decode(image->arch, code + at, size - at, function + at, &insn);
		if ((insn.flow == FLOW_JUMP || insn.flow == FLOW_BRANCH) &&
		    insn.target > function && insn.target <= function + skipped)
			return function;
	}
	return skipped < size ? function + skipped : function;
}

static const struct probe_site *site_of(const struct probe *probe, uint64_t function)
{
	vec_each (site, &probe->sites)
		if (site->function == function)
			return site;
	return NULL;
}

/* False without memory. */
static bool add_site(struct probe *probe, uint64_t function)
{
	struct probe_site site = { function, find_breakpoint(&probe->object->image, function) };

	return site_of(probe, function) || vec_push(&probe->sites, site);
}

bool probe_note_choice(struct probe *probe, const struct space *space, uint64_t address)
{
	const struct region *region = space_find(space, address);
	uint64_t vaddr = address - (region ? region->bias : 0);

	/* The process ended before its mappings could be read. */
	if (!region)
		return true;
	if (objects_are_one_file(region->object, probe->object) && site_of(probe, vaddr))
		return list_has(&probe->chosen, vaddr) || vec_push(&probe->chosen, vaddr);
	probe->unprobed = (struct place){ .object = region->object, .vaddr = vaddr };
	return true;
}

bool probe_takes_hit(struct probe *probe, const struct object *object, uint64_t vaddr)
{
	if (!probe->resolver)
		return true;
	if (!object || (!probe->chosen.len && !probe->unprobed.vaddr && !probe->sees_all_choices)) {
		probe->unconfirmed++;
		return true;
	}
	vec_each (site, &probe->sites)
		if (site->vaddr == vaddr && list_has(&probe->chosen, site->function))
			return true;
	return false;
}

/* A process that cannot be read only leaves its choice unknown. False without memory. */
static bool read_past_choices(struct probe *probe, struct objects *objects, pid_t pid)
{
	scoped(space_free) struct space space = { 0 };
	scoped_free u64_vec addresses = { 0 };
	struct deltac_error ignored;

	if (space_read(&space, objects, pid, &ignored))
		resolver_bindings(objects, probe->object, probe->resolver, probe->symbol, pid,
				  &space, &addresses, &ignored);
	vec_each (address, &addresses) {
		const struct region *region = space_find(&space, *address);

		if ((region && objects_are_one_file(region->object, probe->object) &&
		     !add_site(probe, *address - region->bias)) ||
		    !probe_note_choice(probe, &space, *address))
			return false;
	}
	return true;
}

static bool find_implementations(struct probe *probe, struct objects *objects,
				 const struct probe_request *request, struct deltac_error *err)
{
	scoped_free u64_vec candidates = { 0 };
	scoped_free u64_vec everyone = { 0 };
	bool ok = true;

	probe->sees_all_choices = request->is_for_command;
	if (!resolver_candidates(objects, probe->object, probe->resolver, &candidates, err) ||
	    (!request->is_for_command && !request->pids->len &&
	     !list_pids("/proc", &everyone, err)))
		return false;
	vec_each (candidate, &candidates)
		ok &= add_site(probe, *candidate);
	vec_each (pid, request->pids)
		ok &= read_past_choices(probe, objects, *pid);
	vec_each (pid, &everyone)
		ok &= read_past_choices(probe, objects, (pid_t)*pid);
	if (!ok)
		return fail_memory(err);
	return probe->sites.len ||
	       fail(err, DELTAC_UNSUITABLE,
		    "%.200s is an IFUNC whose resolver names no function in this file: name its implementation",
		    request->symbol);
}

static bool find_sites(struct probe *probe, struct objects *objects,
		       const struct probe_request *request, struct deltac_error *err)
{
	const struct symbol *symbol = NULL;
	char *end;
	uint64_t vaddr = strtoull(request->symbol, &end, 16);

	if (strncmp(request->symbol, "0x", 2) != 0 || *end) {
		symbol = symbols_find(object_symbols(objects, probe->object), request->symbol);
		vaddr = symbol ? symbol->start : 0;
	}
	if (!vaddr || !image_code_at(&probe->object->image, vaddr))
		return fail(err, DELTAC_INVALID, "it has no function %.200s", request->symbol);
	if (symbol && symbol->is_indirect) {
		probe->resolver = vaddr;
		probe->symbol = strndup(symbol->name, strcspn(symbol->name, "@"));
		return probe->symbol ? find_implementations(probe, objects, request, err)
				     : fail_memory(err);
	}
	return add_site(probe, vaddr) || fail_memory(err);
}

static int open_definitions(const struct probe *probe)
{
	return openat(probe->tracefs_fd, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
}

static bool read_id(const struct probe *probe, struct trace_event *event)
{
	char text[24];

	if (read_kernel_text(text, sizeof(text), "/proc/self/fd/%d/events/%s/id", probe->tracefs_fd,
			     event->name))
		event->id = strtoull(text, NULL, 10);
	return event->id;
}

/* Adds a probe of a kind, 'p' or 'r', to a trace event, which the first one defines. */
static bool define(const struct probe *probe, struct trace_event *event, char kind, uint64_t vaddr)
{
	scoped_fd int definitions = open_definitions(probe);
	uint64_t file_off, unique = 0;

	if (!*event->name) {
		if (getrandom(&unique, sizeof(unique), 0) < 0)
			return false;
		snprintf(event->name, sizeof(event->name), "deltac/probe_%" PRIx64, unique);
	}
	image_locate(&probe->object->image, vaddr, &file_off);
	return definitions >= 0 &&
	       dprintf(definitions, "%c:%s /proc/self/fd/%d:0x%" PRIx64 "\n", kind, event->name,
		       probe->object->file.fd, file_off) > 0 &&
	       read_id(probe, event);
}

bool probe_create(struct probe *probe, struct objects *objects, const struct probe_request *request,
		  struct deltac_error *err)
{
	scoped(file_close) struct file file = FILE_CLOSED;
	bool ok = true;

	if (!file_open(&file, request->path, err))
		return fail_in(err, request->path);
	probe->object = objects_adopt(objects, request->path, &file, NULL);
	if (!probe->object)
		return fail_memory(err);
	*err = probe->object->err;
	if (!probe->object->is_usable || !find_sites(probe, objects, request, err))
		return fail_in(err, request->path);

	probe->tracefs_fd = sys_mount_detached("tracefs");
	probe->is_mounted = probe->tracefs_fd >= 0;
	if (!probe->is_mounted)
		return fail_errno(err, "cannot mount tracefs, which --probe needs");
	vec_each (site, &probe->sites)
		ok = ok && define(probe, &probe->calls, 'p', site->vaddr);
	return (ok && (!probe->resolver || define(probe, &probe->choices, 'r', probe->resolver))) ||
	       fail_errno(err, "cannot make a uprobe in %s", request->path);
}

static void undefine(const struct probe *probe, const struct trace_event *event)
{
	scoped_fd int definitions = *event->name ? open_definitions(probe) : -1;

	if (definitions >= 0)
		dprintf(definitions, "-:%s\n", event->name);
}

void probe_remove(struct probe *probe)
{
	undefine(probe, &probe->calls);
	undefine(probe, &probe->choices);
	if (probe->is_mounted)
		close(probe->tracefs_fd);
	vec_free(&probe->sites);
	vec_free(&probe->chosen);
	free(probe->symbol);
	*probe = (struct probe){ 0 };
}

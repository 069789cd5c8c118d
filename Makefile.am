ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/lib -I$(top_srcdir)/include -I$(top_builddir) \
	$(CORE_CFLAGS) $(JANSSON_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -fno-strict-aliasing \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-pointer-sign
AM_LDFLAGS = -Wl,--as-needed
if WERROR
AM_CFLAGS += -Werror
endif
if SANITIZERS
AM_CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

EXTRA_DIST = LICENSE README.md docs format-spec
CLEANFILES =
check_PROGRAMS =

pkginclude_HEADERS = include/deltac/lookup.bpf.h include/deltac/native.h include/deltac/otel.h \
	include/deltac/pins.h include/deltac/rule.h include/deltac/stack.h include/deltac/step.h \
	include/deltac/unwind.bpf.h
include_HEADERS = include/deltac.h

noinst_LTLIBRARIES = libcore.la
libcore_la_LIBADD = $(CORE_LIBS)
libcore_la_SOURCES = \
	lib/audit/check.c lib/audit/check.h \
	lib/audit/exclusive.c lib/audit/exclusive.h \
	lib/audit/findings.c lib/audit/findings.h \
	lib/audit/shadow.c lib/audit/shadow.h \
	lib/audit/survey.c lib/audit/survey.h \
	lib/audit/tracer.c lib/audit/tracer.h \
	lib/base/arch.c lib/base/arch.h \
	lib/base/arch_aarch64.c \
	lib/base/arch_x86_64.c \
	lib/base/bounds.h \
	lib/base/cursor.h \
	lib/base/error.c lib/base/error.h \
	lib/base/file.c lib/base/file.h \
	lib/base/intern.c lib/base/intern.h \
	lib/base/parallel.c lib/base/parallel.h \
	lib/base/rule.c lib/base/rule.h \
	lib/base/text.c lib/base/text.h \
	lib/base/util.h \
	lib/base/vec.c lib/base/vec.h \
	lib/compile/compile.c lib/compile/compile.h \
	lib/decode/aarch64.c \
	lib/decode/decode.c lib/decode/decode.h \
	lib/decode/padding.c \
	lib/decode/x86_64.c \
	lib/deltas/blob.c lib/deltas/blob.h \
	lib/deltas/columns.c \
	lib/deltas/format.h \
	lib/deltas/read.c \
	lib/deltas/rows_decode.c \
	lib/deltas/rows_encode.c \
	lib/deltas/rules.c \
	lib/deltas/verdict.h \
	lib/deltas/write.c \
	lib/ehframe/ehframe.c lib/ehframe/ehframe.h \
	lib/ehframe/expression.c lib/ehframe/expression.h \
	lib/ehframe/interpret.c lib/ehframe/interpret.h \
	lib/ehframe/records.c lib/ehframe/records.h \
	lib/ehframe/state.c lib/ehframe/state.h \
	lib/elf/binary.c lib/elf/binary.h \
	lib/elf/debugfile.c lib/elf/debugfile.h \
	lib/elf/dynamic.c lib/elf/dynamic.h \
	lib/elf/frames.c lib/elf/frames.h \
	lib/elf/gotable.c lib/elf/gotable.h \
	lib/elf/image.c lib/elf/image.h \
	lib/elf/notes.c lib/elf/notes.h \
	lib/elf/pointer.h \
	lib/fileid/fileid.c lib/fileid/fileid.h \
	lib/golang/frame.c lib/golang/frame.h \
	lib/golang/functions.c lib/golang/functions.h \
	lib/golang/golang.c lib/golang/golang.h \
	lib/infer/analysis.h \
	lib/infer/describe.c \
	lib/infer/explore.c \
	lib/infer/function.c \
	lib/infer/gaps.c lib/infer/gaps.h \
	lib/infer/idioms.c \
	lib/infer/imports.c lib/infer/imports.h \
	lib/infer/infer.c lib/infer/infer.h \
	lib/infer/state.c lib/infer/state.h \
	lib/inspect/core.c \
	lib/inspect/live.c \
	lib/inspect/snapshot.h \
	lib/maps/bind.c lib/maps/bind.h \
	lib/maps/bpffs.c \
	lib/maps/bpfmap.c lib/maps/bpfmap.h \
	lib/maps/gc.c lib/maps/gc.h \
	lib/maps/layout.c lib/maps/layout.h \
	lib/maps/load.c lib/maps/load.h \
	lib/maps/loader.c lib/maps/loader.h \
	lib/maps/native.c \
	lib/maps/otel.h \
	lib/maps/otel2024.c \
	lib/maps/otel2026.c \
	lib/maps/otel_entry.c \
	lib/maps/otel_lower.c \
	lib/maps/otel_maps.c \
	lib/maps/pins.c lib/maps/pins.h \
	lib/maps/readback.c lib/maps/readback.h \
	lib/maps/registry.c lib/maps/registry.h \
	lib/maps/session.c lib/maps/session.h \
	lib/maps/slots.c lib/maps/slots.h \
	lib/maps/trie.c lib/maps/trie.h \
	lib/process/child.c lib/process/child.h \
	lib/process/process.c lib/process/process.h \
	lib/process/tracee.c lib/process/tracee.h \
	lib/profile/events.c lib/profile/events.h \
	lib/profile/probe.c lib/profile/probe.h \
	lib/profile/profiler.c lib/profile/profiler.h \
	lib/profile/records.h \
	lib/profile/samples.c lib/profile/samples.h \
	lib/profile/tally.c lib/profile/tally.h \
	lib/profile/tracker.c lib/profile/tracker.h \
	lib/report/boxes.c lib/report/boxes.h \
	lib/report/chains.c lib/report/chains.h \
	lib/report/folded.c \
	lib/report/formats.h \
	lib/report/hottest.c \
	lib/report/pprof.c \
	lib/report/profile.h \
	lib/report/report.c lib/report/report.h \
	lib/report/svg.c \
	lib/rows/combine.c lib/rows/combine.h \
	lib/rows/table.c lib/rows/table.h \
	lib/store/build.c lib/store/build.h \
	lib/store/package.c lib/store/package.h \
	lib/store/paths.c lib/store/paths.h \
	lib/store/sidecars.c lib/store/sidecars.h \
	lib/store/store.c lib/store/store.h \
	lib/store/stored.c lib/store/stored.h \
	lib/store/target.c lib/store/target.h \
	lib/symbols/symbols.c lib/symbols/symbols.h \
	lib/unwind/objects.c lib/unwind/objects.h \
	lib/unwind/space.c lib/unwind/space.h \
	lib/unwind/walker.c \
	lib/verify/simulate.c lib/verify/simulate.h \
	lib/verify/verify.c lib/verify/verify.h \
	lib/verify/witness.c lib/verify/witness.h

# svg.c includes the flame graph's style and script as lists of character constants.
flame_sources = lib/report/flame.css lib/report/flame.js
flame_includes = lib/report/flame.css.inc lib/report/flame.js.inc
EXTRA_DIST += $(flame_sources)
CLEANFILES += $(flame_includes)
lib/report/svg.lo: $(flame_includes)
$(flame_includes): %.inc: %
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g" >$@

lib_LTLIBRARIES = libdeltac.la
libdeltac_la_SOURCES = lib/api/api.h lib/api/blob.c lib/api/maps.c lib/api/options.c
libdeltac_la_LIBADD = libcore.la
libdeltac_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 \
	-Wl,--version-script=$(srcdir)/lib/api/libdeltac.map
EXTRA_libdeltac_la_DEPENDENCIES = lib/api/libdeltac.map
EXTRA_DIST += lib/api/libdeltac.map examples/rules.c
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libdeltac.pc

# The command holds its own copy of the code, which starts faster than a shared library.
bin_PROGRAMS = deltac
deltac_LDADD = libcore.la $(JANSSON_LIBS)
deltac_SOURCES = \
	cmd/audit.c cmd/audit.h \
	cmd/audit_files.c \
	cmd/audit_run.c \
	cmd/build.c \
	cmd/commands.c cmd/commands.h \
	cmd/describe.c cmd/describe.h \
	cmd/dump.c \
	cmd/gc.c \
	cmd/id.c \
	cmd/info.c \
	cmd/list.c \
	cmd/load.c \
	cmd/lookup.c \
	cmd/main.c \
	cmd/options.c cmd/options.h \
	cmd/output.c cmd/output.h \
	cmd/profile.c \
	cmd/profile_object.S \
	cmd/sidecar.c \
	cmd/stack.c \
	cmd/unload.c \
	cmd/validate.c

include bench/bench.am
include bpf/bpf.am
include examples/examples.am
include packaging/packaging.am
include tests/tests.am

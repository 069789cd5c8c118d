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
libcore_la_SOURCES =
include lib/audit/audit.am
include lib/base/base.am
include lib/compile/compile.am
include lib/decode/decode.am
include lib/deltas/deltas.am
include lib/ehframe/ehframe.am
include lib/elf/elf.am
include lib/fileid/fileid.am
include lib/golang/golang.am
include lib/infer/infer.am
include lib/inspect/inspect.am
include lib/maps/maps.am
include lib/process/process.am
if BPF
include lib/profile/profile.am
endif
include lib/report/report.am
include lib/rows/rows.am
include lib/store/store.am
include lib/symbols/symbols.am
include lib/unwind/unwind.am
include lib/verify/verify.am

# svg.c includes the flame graph's style and script as lists of character constants.
flame_sources = lib/report/flame.css lib/report/flame.js
flame_includes = lib/report/flame.css.inc lib/report/flame.js.inc
EXTRA_DIST += $(flame_sources)
CLEANFILES += $(flame_includes)
lib/report/svg.lo: $(flame_includes)
$(flame_includes): %.inc: %
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tx1 $< | sed "s/ \(..\)/'\\\\x\1',/g" >$@

lib_LTLIBRARIES = libdeltac.la
libdeltac_la_SOURCES = lib/api/api.h lib/api/blob.c lib/api/options.c
if BPF
libdeltac_la_SOURCES += lib/api/maps.c
else
libdeltac_la_SOURCES += lib/api/maps_absent.c
endif
libdeltac_la_LIBADD = libcore.la
libdeltac_la_LDFLAGS = $(AM_LDFLAGS) -version-info 0:0:0 \
	-Wl,--version-script=$(srcdir)/lib/api/libdeltac.map
EXTRA_libdeltac_la_DEPENDENCIES = lib/api/libdeltac.map
EXTRA_DIST += lib/api/libdeltac.map examples/rules.c
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libdeltac.pc

include bench/bench.am
include bpf/bpf.am
include cmd/cmd.am
include examples/examples.am
include packaging/packaging.am
include tests/tests.am

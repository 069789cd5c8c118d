ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/lib -I$(top_srcdir)/tools -I$(top_srcdir)/include \
	-I$(top_builddir) $(CORE_CFLAGS) $(JANSSON_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -fno-strict-aliasing -ftree-vectorize \
	-fno-tree-slp-vectorize \
	$(JUMP_CFLAGS) \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-pointer-sign
AM_LDFLAGS = -Wl,--as-needed
if WERROR
AM_CFLAGS += -Werror
endif
if SANITIZERS
AM_CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

EXTRA_DIST = CHANGELOG.md LICENSE README.md docs format-spec
CLEANFILES =
check_PROGRAMS =

include_HEADERS = include/deltac.h
pkginclude_HEADERS = \
	include/deltac/inodes.h \
	include/deltac/native.h \
	include/deltac/otel.h \
	include/deltac/pins.h \
	include/deltac/rule.h \
	include/deltac/runtime.h \
	include/deltac/stack.h \
	include/deltac/trace.bpf.h \
	include/deltac/trace.h \
	include/deltac/unwind.bpf.h
# Those include these, and users do not.
internaldir = $(pkgincludedir)/internal
internal_HEADERS = \
	include/deltac/internal/arch.h \
	include/deltac/internal/attach.bpf.h \
	include/deltac/internal/config.h \
	include/deltac/internal/fast_path.bpf.h \
	include/deltac/internal/fill.bpf.h \
	include/deltac/internal/frames.h \
	include/deltac/internal/groups.h \
	include/deltac/internal/mapping.bpf.h \
	include/deltac/internal/mapping_cache.bpf.h \
	include/deltac/internal/misses.bpf.h \
	include/deltac/internal/names.bpf.h \
	include/deltac/internal/native.bpf.h \
	include/deltac/internal/otel.bpf.h \
	include/deltac/internal/rule_cache.bpf.h \
	include/deltac/internal/runtimes.h \
	include/deltac/internal/scratch.bpf.h \
	include/deltac/internal/span.bpf.h \
	include/deltac/internal/stack_id.bpf.h \
	include/deltac/internal/step.h \
	include/deltac/internal/step_call.h \
	include/deltac/internal/step_clone.h \
	include/deltac/internal/step_frame.h \
	include/deltac/internal/step_go.h \
	include/deltac/internal/tables.bpf.h \
	include/deltac/internal/task.bpf.h \
	include/deltac/internal/uprobe.bpf.h \
	include/deltac/internal/uprobe_code.bpf.h \
	include/deltac/internal/vma.bpf.h \
	include/deltac/internal/walk.h \
	include/deltac/internal/walker.bpf.h
archdir = $(internaldir)/arch
arch_HEADERS = \
	include/deltac/internal/arch/aarch64.h \
	include/deltac/internal/arch/info.h \
	include/deltac/internal/arch/x86_64.h
runtimesdir = $(internaldir)/runtimes
runtimes_HEADERS = \
	include/deltac/internal/runtimes/iter.h \
	include/deltac/internal/runtimes/memo.h \
	include/deltac/internal/runtimes/text.h \
	include/deltac/internal/runtimes/tls.h
# Each runtime's NAME.am adds its own.
runtime_headers = $(runtimes_HEADERS)

# One object serves x86-64 and aarch64. m4/clang.m4 works out BPF_CPPFLAGS.
BPF_COMPILE = $(CLANG) -target $(BPF_TARGET) -mcpu=v3 -O2 -g -Wall $(BPF_WERROR) \
	-fdebug-prefix-map=$(abs_top_builddir)=. -fdebug-prefix-map=$(top_srcdir)=. \
	-I$(top_srcdir)/include -I$(top_srcdir)/lib -I$(top_srcdir)/tools $(BPF_CPPFLAGS)
if WERROR
BPF_WERROR = -Werror
endif

bpf_objects = \
	bench/budget.bpf.o \
	bench/catcher.bpf.o \
	bench/unwinder.bpf.o \
	bench/walks.bpf.o \
	examples/leaks.bpf.o \
	examples/stacks.bpf.o \
	examples/unwind.bpf.o \
	lib/load/inode_probe.bpf.o \
	tests/tools/consumer.bpf.o \
	tests/tools/library.bpf.o \
	tools/profile/profile.bpf.o \
	tools/watch/watch.bpf.o \
	tools/wrap/wrap.bpf.o
$(bpf_objects): %.bpf.o: $(top_srcdir)/%.bpf.c $(pkginclude_HEADERS) $(internal_HEADERS) \
	$(arch_HEADERS) $(runtime_headers) lib/load/inode_id.h tools/profile/filter.bpf.h \
	tools/profile/cgroup.bpf.h \
	tools/profile/output.bpf.h tools/profile/records.h tools/profile/interpreted.bpf.h \
	tools/watch/records.h tools/wrap/counters.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(BPF_COMPILE) -c $< -o $@

if BPF
cmd/profile_object.$(OBJEXT): tools/profile/profile.bpf.o
lib/load/inode_probe_object.lo: lib/load/inode_probe.bpf.o
tools/watch/hooks_object.lo: tools/watch/watch.bpf.o
endif
EXTRA_DIST += $(bpf_objects:.o=.c)
CLEANFILES += $(bpf_objects)

noinst_LTLIBRARIES =

include bench/bench.am
include cmd/cmd.am
include examples/examples.am
include lib/lib.am
include lib/runtimes/java/java.am
include lib/runtimes/node/node.am
include lib/runtimes/pcre2/pcre2.am
include lib/runtimes/perl/perl.am
include lib/runtimes/php/php.am
include lib/runtimes/python/python.am
include lib/runtimes/ruby/ruby.am
include packaging/packaging.am
include tests/tests.am
include tools/tools.am

ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/lib -I$(top_srcdir)/tools -I$(top_srcdir)/include \
	-I$(top_builddir) $(CORE_CFLAGS) $(JANSSON_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -fno-strict-aliasing -ftree-vectorize \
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

pkginclude_HEADERS = \
	include/deltac/arch.h \
	include/deltac/inodes.h \
	include/deltac/interpreter.h \
	include/deltac/lane.bpf.h \
	include/deltac/lookup.bpf.h \
	include/deltac/mixed.bpf.h \
	include/deltac/native.bpf.h \
	include/deltac/native.h \
	include/deltac/otel.h \
	include/deltac/pins.h \
	include/deltac/rule.h \
	include/deltac/runtime.h \
	include/deltac/span.bpf.h \
	include/deltac/stack.h \
	include/deltac/step.h \
	include/deltac/step_clone.h \
	include/deltac/step_frame.h \
	include/deltac/step_go.h \
	include/deltac/step_trampoline.h \
	include/deltac/task.bpf.h \
	include/deltac/trace.bpf.h \
	include/deltac/trace.h \
	include/deltac/unwind.bpf.h \
	include/deltac/uprobe.bpf.h \
	include/deltac/vma.bpf.h \
	include/deltac/walk.h
archincludedir = $(pkgincludedir)/arch
archinclude_HEADERS = \
	include/deltac/arch/aarch64.h \
	include/deltac/arch/info.h \
	include/deltac/arch/x86_64.h
interpreterincludedir = $(pkgincludedir)/interpreter
interpreterinclude_HEADERS = \
	include/deltac/interpreter/python.h \
	include/deltac/interpreter/python_lines.h \
	include/deltac/interpreter/script.h
include_HEADERS = include/deltac.h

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
	examples/mallocs.bpf.o \
	examples/registered.bpf.o \
	examples/stacks.bpf.o \
	lib/load/inode_probe.bpf.o \
	tests/tools/consumer.bpf.o \
	tools/profile/profile.bpf.o \
	tools/watch/watch.bpf.o
$(bpf_objects): %.bpf.o: $(top_srcdir)/%.bpf.c $(pkginclude_HEADERS) $(archinclude_HEADERS) \
	$(interpreterinclude_HEADERS) lib/load/inode_id.h tools/profile/audience.bpf.h \
	tools/profile/outbox.bpf.h tools/profile/records.h tools/profile/scripts.bpf.h \
	tools/watch/records.h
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
include packaging/packaging.am
include tests/tests.am
include tools/tools.am

AC_INIT([deltac], [0.3.0])
AC_CONFIG_SRCDIR([cmd/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
AM_PROG_AS
LT_INIT([disable-static])

dnl Intel's CPUs from Skylake to Comet Lake keep no decoded form of a jump that crosses or ends on
dnl a 32-byte boundary, which slows the interpreter, the coder and inference. GCC passes the option
dnl to the assembler, and clang takes it itself.
AC_CACHE_CHECK([for an option that keeps jumps within 32 bytes], [deltac_cv_jump_option], [
	deltac_saved_cflags=$CFLAGS
	for deltac_cv_jump_option in -Wa,-mbranches-within-32B-boundaries \
		-mbranches-within-32B-boundaries none; do
		CFLAGS="$deltac_saved_cflags -Werror $deltac_cv_jump_option"
		AC_COMPILE_IFELSE([AC_LANG_SOURCE([[extern int unused;]])], [break])
	done
	CFLAGS=$deltac_saved_cflags
])
AS_IF([test "$deltac_cv_jump_option" != none], [JUMP_CFLAGS=$deltac_cv_jump_option])
AC_SUBST([JUMP_CFLAGS])

dnl GCC 12 or later on x86-64, with a C library that has IFUNCs.
AC_CACHE_CHECK([for target_clones], [deltac_cv_target_clones], [AC_LINK_IFELSE([AC_LANG_PROGRAM(
	[[__attribute__((target_clones("arch=x86-64-v3", "default"))) int f(void) { return 0; }]],
	[[return f();]])], [deltac_cv_target_clones=yes], [deltac_cv_target_clones=no])])
AS_IF([test "$deltac_cv_target_clones" = yes],
	[AC_DEFINE([HAVE_TARGET_CLONES], [1], [Define to 1 if functions can be cloned for x86-64-v3.])])

dnl glibc 2.28 has all of these, dlopen in a library of its own. Newer system calls are made
dnl through lib/base/syscalls.h, and need no wrapper.
AC_DEFUN([DELTAC_NEED_FUNC], [AC_SEARCH_LIBS([$1], [$2], [],
	[AC_MSG_ERROR([the C library lacks $1; glibc 2.28 or later is needed])])])
DELTAC_NEED_FUNC([dlopen], [dl])
DELTAC_NEED_FUNC([argp_parse], [argp])
DELTAC_NEED_FUNC([fts_open], [fts])
m4_foreach_w([func], [getrandom mallopt memfd_create qsort_r reallocarray secure_getenv],
	[DELTAC_NEED_FUNC(func)
])

PKG_CHECK_MODULES([CORE], [libelf libdw >= 0.158 zlib libzstd >= 1.4 libxxhash >= 0.8 nettle])
AC_CHECK_LIB([xxhash], [XXH3_64bits_withSeed_dispatch], [AC_CHECK_HEADER([xxh_x86dispatch.h],
	[AC_DEFINE([HAVE_XXH_DISPATCH], [1], [Define to 1 if libxxhash can choose its vectors.])])])
AC_CHECK_HEADER([Zydis/Zydis.h], [], [AC_MSG_ERROR([Zydis 4 is needed])])
AC_CHECK_LIB([Zydis], [ZydisDecoderDecodeOperands], [CORE_LIBS="$CORE_LIBS -lZydis"],
	[AC_MSG_ERROR([Zydis 4 is needed])])
dnl The command opens it at run time, and each minor release has a soname of its own.
AC_COMPUTE_INT([zydis_series], [ZYDIS_VERSION >> 32], [#include <Zydis/Zydis.h>])
AC_DEFINE_UNQUOTED([ZYDIS_SONAME], ["libZydis.so.$((zydis_series >> 16)).$((zydis_series & 65535))"],
	[Define to the soname of the Zydis whose headers are used.])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [CORE_LIBS="$CORE_LIBS -liberty"],
	[AC_MSG_ERROR([libiberty from binutils 2.36 or later is needed, for its demanglers])])
AC_CHECK_HEADER([elfutils/debuginfod.h], [], [AC_MSG_ERROR([libdebuginfod's header is needed])],
	[/* It is opened at run time. */])
AC_CHECK_DECL([curl_url], [], [AC_MSG_ERROR([the headers of libcurl 7.62 or later are needed])],
	[#include <curl/curl.h> /* It is opened at run time. */])
AC_CHECK_DECL([ARCHIVE_FILTER_ZSTD], [], [AC_MSG_ERROR([the headers of libarchive 3.3.3 or later are needed])],
	[#include <archive.h> /* It is opened at run time. */])
AC_CHECK_HEADER([lzma.h], [], [AC_MSG_ERROR([liblzma's header is needed])],
	[/* It is opened at run time. */])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([CHECK], [check], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_ARG_ENABLE([bpf], [AS_HELP_STRING([--disable-bpf],
	[leave out all that touches the kernel, and with it the need for clang and libbpf])])
AM_CONDITIONAL([BPF], [test "$enable_bpf" != no])
AS_IF([test "$enable_bpf" != no], [
	AC_DEFINE([HAVE_BPF], [1], [Define to 1 to load rules into BPF maps and to profile.])
	PKG_CHECK_MODULES([LIBBPF], [libbpf >= 1.0], [],
		[AC_MSG_ERROR([$LIBBPF_PKG_ERRORS
libbpf 1.0 or later is needed, unless you pass --disable-bpf])])
	AC_CHECK_DECLS([BPF_F_INNER_MAP, BPF_MAP_TYPE_RINGBUF], [],
		[AC_MSG_ERROR([the headers of Linux 5.10 or later are needed, unless you pass --disable-bpf])],
		[[#include <linux/bpf.h>]])
	CORE_CFLAGS="$CORE_CFLAGS $LIBBPF_CFLAGS"
	CORE_LIBS="$CORE_LIBS $LIBBPF_LIBS"
	DELTAC_PROG_CLANG])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AM_CONDITIONAL([WERROR], [test "$enable_werror" = yes])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AM_CONDITIONAL([SANITIZERS], [test "$enable_sanitizers" = yes])

dnl DELTAC_DIR(NAME, WHAT, DEFAULT, [VALUE]): a folder of another program's. VALUE is the shell's
dnl word for the default, where DEFAULT only describes it.
AC_DEFUN([DELTAC_DIR], [
	AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1=DIR], [where $2 go @<:@$3@:>@])],
		[$1=$withval], [$1=m4_default([$4], ['$3'])])
	AC_SUBST([$1])])

dnl DELTAC_SYSTEMD_DIR(NAME, WHAT, VARIABLE, FALLBACK): a system-wide installation uses the folder
dnl that systemd names. One with a prefix of its own, such as an unprivileged user's or that of
dnl `make distcheck`, writes nothing outside that prefix.
AC_DEFUN([DELTAC_SYSTEMD_DIR], [
	systemd_dir=$(PKG_CONFIG_SYSROOT_DIR= $PKG_CONFIG --variable=$3 systemd 2>/dev/null)
	AS_CASE([$prefix:$systemd_dir],
		[NONE:/* | :/* | /:/* | /usr:/* | /usr/local:/* | *:"$prefix"/*], [],
		[systemd_dir='${prefix}/$4'])
	DELTAC_DIR([$1], [$2], [from pkg-config, or under a private prefix], [$systemd_dir])])
DELTAC_SYSTEMD_DIR([unitdir], [systemd units], [systemdsystemunitdir], [lib/systemd/system])
DELTAC_SYSTEMD_DIR([tmpfilesdir], [tmpfiles.d files], [tmpfilesdir], [lib/tmpfiles.d])
DELTAC_DIR([rpmmacrodir], [RPM macros], [${prefix}/lib/rpm/macros.d])
DELTAC_DIR([perldir], [Perl modules], [${datadir}/perl5])
DELTAC_DIR([completiondir], [bash completions], [${datadir}/bash-completion/completions])

AC_CONFIG_FILES([Makefile libdeltac.pc:lib/api/libdeltac.pc.in])
AC_OUTPUT

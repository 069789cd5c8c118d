dnl DELTAC_PROG_CLANG: find a clang that compiles for BPF, and the flags that it needs.
dnl Substitutes CLANG, BPF_TARGET and BPF_CPPFLAGS.
AC_DEFUN([DELTAC_PROG_CLANG], [
AC_ARG_VAR([CLANG], [compiler of the BPF programs: clang 13 or later])
AC_ARG_VAR([BPF_CPPFLAGS], [where CLANG finds the headers of Linux and libbpf @<:@where CC does@:>@])

dnl Plain `-target bpf` has the byte order of the machine that clang runs on.
AC_C_BIGENDIAN([BPF_TARGET=bpfeb], [BPF_TARGET=bpfel])
AC_SUBST([BPF_TARGET])

dnl For BPF, clang knows neither the sysroot nor the per-machine folder in which some systems keep
dnl asm/types.h. CC knows both, so its search path replaces clang's, after clang's own headers.
AS_IF([test -z "$BPF_CPPFLAGS"], [
	BPF_CPPFLAGS=-nostdlibinc
	for dir in $($CC $LIBBPF_CFLAGS $CPPFLAGS $CFLAGS -E -v -xc /dev/null 2>&1 >/dev/null |
		sed -n '/^@%:@include </,/^End of search/s/^ //p'); do
		BPF_CPPFLAGS="$BPF_CPPFLAGS -idirafter $dir"
	done])

AC_MSG_CHECKING([for a clang that compiles for BPF])
cat >conftest.c <<'EOF'
#include <linux/bpf.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#if __clang_major__ < 13
#error clang is too old
#endif
EOF
deltac_try_clang() {
	AS_ECHO(["$as_me: trying $[]1"]) >&AS_MESSAGE_LOG_FD
	$[]1 -target $BPF_TARGET -mcpu=v3 -O2 -g $BPF_CPPFLAGS -c conftest.c -o conftest.o \
		>&AS_MESSAGE_LOG_FD 2>&1
}
AS_IF([test -n "$CLANG"], [deltac_try_clang "$CLANG" || CLANG=], [
	dnl Some systems have only clang-N. The newest is tried first.
	versioned=$(IFS=$PATH_SEPARATOR; for dir in $PATH; do ls "$dir" 2>/dev/null; done |
		grep -x 'clang-[[0-9]][[0-9]]*' | sort -t- -k2,2nr)
	for CLANG in clang $versioned ''; do
		test -n "$CLANG" && deltac_try_clang "$CLANG" && break
	done])
rm -f conftest.c conftest.o
AC_MSG_RESULT([${CLANG:-no}])
AS_IF([test -z "$CLANG"], [AC_MSG_FAILURE(
	[the BPF programs need clang 13 or later: install it, set CLANG, or pass --disable-bpf])])
])

AC_PREREQ([2.69])
AC_INIT([factord], [0.1.0])
AC_CONFIG_SRCDIR([include/factord/graph.h])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_CANONICAL_HOST

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([ENGINE], [libxxhash zlib expat])
PKG_CHECK_MODULES([SERVER], [libmicrohttpd >= 0.9.75 libuv >= 1.44 libcjson >= 1.7.13
    sqlite3 >= 3.37 gnutls])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.83]) # for its header: see src/service/libcurl.h
PKG_CHECK_MODULES([CHECK], [check], [],
    [AC_MSG_WARN([Check was not found, so "make check" will not build])])
AC_CHECK_LIB([amd], [amd_order], [ENGINE_LIBS="$ENGINE_LIBS -lamd"],
    [AC_MSG_ERROR([the AMD ordering library was not found (Debian: libsuitesparse-dev)])])
AC_CHECK_LIB([csv], [csv_init], [ENGINE_LIBS="$ENGINE_LIBS -lcsv"],
    [AC_MSG_ERROR([libcsv was not found (Debian: libcsv-dev)])])
ENGINE_LIBS="$ENGINE_LIBS -lm -pthread"

AC_ARG_VAR([PYTHON], [the Python 3 that runs the HTTP tests])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin$PATH_SEPARATOR$PATH])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST])])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined])
AS_CASE([$enable_sanitizers], [""|no], [],
    [AC_SUBST([SANITIZE],
        ["-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
     AC_DEFINE([FG_SANITIZED])])

# GCC clears and copies structs with "rep" instructions, which are slow to start on AMD processors.
saved_CFLAGS=$CFLAGS
CFLAGS="$CFLAGS -Werror -mstringop-strategy=libcall"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [AC_SUBST([TUNING], [-mstringop-strategy=libcall])])
CFLAGS=$saved_CFLAGS

AC_ARG_ENABLE([avx],
    [AS_HELP_STRING([--disable-avx], [build the portable kernels alone, which is quicker])])
AM_CONDITIONAL([AVX], [test "$host_cpu" = x86_64 && test "$enable_avx" != no])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

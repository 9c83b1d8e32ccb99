# One non-recursive build. Each folder's build.am adds to the lists that start here.

WARNINGS = -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wundef -Wpointer-arith
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/src -I$(builddir)/src \
	$(ENGINE_CFLAGS) $(SERVER_CFLAGS) $(CURL_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fno-math-errno -fopenmp-simd $(WARNINGS) -Wstrict-prototypes \
	-Wmissing-prototypes $(TUNING) $(WERROR) $(SANITIZE)
AM_CXXFLAGS = -std=c++17 -fno-exceptions $(WARNINGS) $(WERROR) $(SANITIZE)
ARFLAGS = cr

# The engine, which knows nothing of HTTP or JSON.
lib_LIBRARIES = libfactord.a
libfactord_a_SOURCES = $(kernel_sources)
pkginclude_HEADERS =

# Sources that are compiled once for each instruction set: see src/math/simd.h.
kernel_sources =

# All of the server but main, so that tests can link it.
noinst_LIBRARIES = libserver.a
libserver_a_SOURCES =

# Of libstdc++, only the conversions of numbers are used, and loading all of it takes a megabyte.
server_libs = libserver.a libfactord.a $(SERVER_LIBS) $(ENGINE_LIBS) -l:libstdc++.a

if AVX
AM_CPPFLAGS += -DFG_WITH_AVX
noinst_LIBRARIES += libavx2.a libavx512.a
libavx2_a_SOURCES = $(kernel_sources)
libavx2_a_CFLAGS = $(AM_CFLAGS) -DFG_KERNEL_SET=avx2 -mavx2 -mfma
libavx512_a_SOURCES = $(kernel_sources)
libavx512_a_CFLAGS = $(AM_CFLAGS) -DFG_KERNEL_SET=avx512 -mavx512f -mavx512dq -mavx512vl -mfma \
	-mprefer-vector-width=512
libfactord_a_LIBADD = $(libavx2_a_OBJECTS) $(libavx512_a_OBJECTS)
endif

bin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS = $(check_PROGRAMS)
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE docs examples

include src/base/build.am
include src/math/build.am
include src/graph/build.am
include src/factors/build.am
include src/infer/build.am
include src/learn/build.am
include src/meta/build.am
include src/formats/build.am
include src/wire/build.am
include src/store/build.am
include src/service/build.am
include src/dashboard/build.am
include src/routes/build.am
include src/server/build.am
include tests/unit/build.am
include tests/http/build.am
include tests/fuzz/build.am
include tests/bench/build.am
include deploy/build.am
include api/python/build.am
include scripts/build.am

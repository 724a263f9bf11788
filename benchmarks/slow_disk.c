/* Preloaded into a process, this adds 5 ms to each of its syncs. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <time.h>

static int slowly(const char *name, int file) {
    struct timespec left = {0, 5000000};
    while (nanosleep(&left, &left) && errno == EINTR) {}
    int (*sync)(int) = dlsym(RTLD_NEXT, name);
    return sync(file);
}

int fsync(int file) { return slowly("fsync", file); }

int fdatasync(int file) { return slowly("fdatasync", file); }

// Preloaded into a program under test: the length of the file $SUSPENDED is the number of seconds
// for which the machine seems to have slept.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    const char *path = clock == CLOCK_BOOTTIME ? getenv("SUSPENDED") : NULL;
    struct stat file;
    if (path && stat(path, &file) == 0) now->tv_sec += file.st_size;
    return result;
}

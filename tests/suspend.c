// Preloaded into a program under test: the length of the file $SUSPENDED is the number of seconds
// for which the machine seems to have slept. That of $ELAPSED is added to every clock, and
// that of $DATED to the time of day alone.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

static off_t length(const char *variable) {
    const char *path = getenv(variable);
    struct stat file;
    return path && stat(path, &file) == 0 ? file.st_size : 0;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, now);
    now->tv_sec += length("ELAPSED") + (clock == CLOCK_BOOTTIME ? length("SUSPENDED") : 0);
    now->tv_sec += clock == CLOCK_REALTIME ? length("DATED") : 0;
    return result;
}

// Preloaded by scripts/test-arm64.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// `/proc/self/exe` reads as `argv[0]`, the script that started qemu.
ssize_t readlink(const char *path, char *buffer, size_t size) {
    if (strcmp(path, "/proc/self/exe") != 0) return readlinkat(AT_FDCWD, path, buffer, size);
    size_t length = strnlen(program_invocation_name, size);
    memcpy(buffer, program_invocation_name, length);
    return (ssize_t)length;
}

// qemu-user refuses to make a subreaper, without which no proxy starts. So orphans are not adopted.
int prctl(int option, ...) {
    if (option == PR_SET_CHILD_SUBREAPER) return 0;
    unsigned long words[4];
    va_list rest;
    va_start(rest, option);
    for (int at = 0; at < 4; at++) words[at] = va_arg(rest, unsigned long);
    va_end(rest);
    return (int)syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
}

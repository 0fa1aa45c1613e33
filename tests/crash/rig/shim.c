/* Preloaded into every process of an operation. It numbers the calls that change a file below $CRASH_BELOW,
 * lists them in $CRASH_STEPS, and makes one of them fail. The product knows nothing of it.
 *
 * $CRASH_STATE is a file that all the processes map. A run of writes to one file is one step.
 *
 * In its other mode it lists the calls that only look, and makes those on one file fail, or some bytes of one file.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct state {
    int armed, count, target, error; /* error 0: kill every process */
    int dead;
    unsigned last_written;
    int looking; /* 1: list the looks; 2: fail them */
    int lasts;   /* whether the looks after the target fail too */
    long inode, from, to;
    char call[8], pattern[512];
};

static struct state *shared;
static const char *below, *beside, *across;

__attribute__((constructor)) static void attach(void) {
    const char *path = getenv("CRASH_STATE");
    below = getenv("CRASH_BELOW");
    beside = getenv("CRASH_BESIDE");
    across = getenv("CRASH_ACROSS");
    int fd = path && below ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR) : -1;
    if (fd >= 0) {
        shared = mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        close(fd);
    }
}

static const char *resolve(int fd, const char *name, char *full) {
    if (name && name[0] == '/') return name;
    char link[64];
    snprintf(link, sizeof link, fd == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, full, PATH_MAX - 1);
    full[length < 0 ? 0 : length] = 0;
    if (name) snprintf(full + strlen(full), PATH_MAX - strlen(full), "/%s", name);
    return full;
}

static int is_in(const char *path, const char *top) {
    return top && !strncmp(path, top, strlen(top)) && path[strlen(top)] != '-';
}

/* In the home, in the place of its backups, or on the other filesystem that this may be a link to. */
static int is_below(const char *path) { return is_in(path, below) || is_in(path, beside) || is_in(path, across); }

/* Whether the call is to fail. */
static int step(const char *call, int fd, const char *name, const char *other) {
    if (!shared || !shared->armed) return 0;
    int before = errno;
    char full[PATH_MAX], line[3 * PATH_MAX];
    const char *path = resolve(fd, name, full);
    int removes = !strcmp(call, "unlink"), makes = !strcmp(call, "mkdir");
    struct stat status;
    int is_change = is_below(path) && !((removes || makes) && !lstat(path, &status) == makes);
    errno = before;
    if (!is_change) return 0;
    if (shared->dead) raise(SIGKILL);
    unsigned hash = 0;
    for (const char *each = path; !strcmp(call, "write") && *each; each++) hash = hash * 31 + *each;
    if (__atomic_exchange_n(&shared->last_written, hash, __ATOMIC_SEQ_CST) == hash && hash) return 0;
    int number = __atomic_add_fetch(&shared->count, 1, __ATOMIC_SEQ_CST);
    int log = syscall(SYS_openat, AT_FDCWD, getenv("CRASH_STEPS"), O_WRONLY | O_APPEND);
    syscall(SYS_write, log, line, snprintf(line, sizeof line, "%s\t%s\t%s\n", call, path, other ? other : ""));
    close(log);
    if (number != shared->target) return 0;
    if (!shared->error) {
        shared->dead = 1;
        raise(SIGKILL);
    }
    shared->last_written = 0;
    errno = shared->error;
    return 1;
}

#define WRAP(type, function, parameters, arguments, ...)              \
    type function parameters {                                        \
        static type(*real) parameters;                                \
        if (!real) real = dlsym(RTLD_NEXT, #function);                \
        return step(__VA_ARGS__) ? -1 : real arguments;               \
    }

WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), "write", f, 0, 0)
WRAP(ssize_t, pwrite, (int f, const void *b, size_t n, off_t o), (f, b, n, o), "write", f, 0, 0)
WRAP(ssize_t, pwrite64, (int f, const void *b, size_t n, off64_t o), (f, b, n, o), "write", f, 0, 0)
WRAP(int, ftruncate64, (int f, off64_t n), (f, n), "truncate", f, 0, 0)
WRAP(int, fsync, (int f), (f), "sync", f, 0, 0)
WRAP(int, fdatasync, (int f), (f), "sync", f, 0, 0)
WRAP(int, rename, (const char *a, const char *b), (a, b), "rename", AT_FDCWD, b, a)
WRAP(int, link, (const char *a, const char *b), (a, b), "link", AT_FDCWD, b, a)
WRAP(int, linkat, (int d, const char *a, int e, const char *b, int g), (d, a, e, b, g), "link", e, b, a)
WRAP(int, symlink, (const char *a, const char *b), (a, b), "symlink", AT_FDCWD, b, a)
WRAP(int, unlink, (const char *a), (a), "unlink", AT_FDCWD, a, 0)
WRAP(int, unlinkat, (int d, const char *a, int g), (d, a, g), "unlink", d, a, 0)
WRAP(int, rmdir, (const char *a), (a), "unlink", AT_FDCWD, a, 0)
WRAP(int, mkdir, (const char *a, mode_t m), (a, m), "mkdir", AT_FDCWD, a, 0)
WRAP(int, chmod, (const char *a, mode_t m), (a, m), "chmod", AT_FDCWD, a, 0)
WRAP(int, fchmod, (int f, mode_t m), (f, m), "chmod", f, 0, 0)
WRAP(int, chown, (const char *a, uid_t u, gid_t g), (a, u, g), "chown", AT_FDCWD, a, 0)

/* Whether the look is to fail. */
static int look(const char *call, int fd, const char *name) {
    if (!shared || !shared->looking) return 0;
    int before = errno;
    char full[PATH_MAX], line[2 * PATH_MAX];
    const char *path = resolve(fd, name, full);
    int is_ours = is_below(path);
    if (is_ours && shared->looking == 1) {
        int log = syscall(SYS_openat, AT_FDCWD, getenv("CRASH_STEPS"), O_WRONLY | O_APPEND);
        syscall(SYS_write, log, line, snprintf(line, sizeof line, "%s\t%s\n", call, path));
        close(log);
    }
    errno = before;
    if (!is_ours || strcmp(call, shared->call) || fnmatch(shared->pattern, path, FNM_PATHNAME)) return 0;
    int number = __atomic_add_fetch(&shared->count, 1, __ATOMIC_SEQ_CST);
    if (number < shared->target || (number > shared->target && !shared->lasts)) return 0;
    errno = shared->error;
    return 1;
}

/* As the kernel does it: a read that runs into a bad sector is short, and one that begins there fails. */
static int read_fails(int fd, size_t *length, off64_t offset) {
    struct stat status;
    if (shared && shared->inode && !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_ino == shared->inode) {
        if (offset < 0) offset = lseek64(fd, 0, SEEK_CUR);
        if (offset < shared->from && offset + (long)*length > shared->from) *length = shared->from - offset;
        if (offset >= shared->from && offset < shared->to && offset < status.st_size) {
            __atomic_add_fetch(&shared->count, 1, __ATOMIC_SEQ_CST);
            errno = EIO;
            return 1;
        }
    }
    return look("read", fd, 0);
}

#define LOOK(type, function, parameters, arguments, fails, failure) \
    type function parameters {                                      \
        static type(*real) parameters;                              \
        if (!real) real = dlsym(RTLD_NEXT, #function);              \
        return (fails) ? failure : real arguments;                  \
    }

LOOK(ssize_t, read, (int f, void *b, size_t n), (f, b, n), read_fails(f, &n, -1), -1)
LOOK(ssize_t, pread, (int f, void *b, size_t n, off_t o), (f, b, n, o), read_fails(f, &n, o), -1)
LOOK(ssize_t, pread64, (int f, void *b, size_t n, off64_t o), (f, b, n, o), read_fails(f, &n, o), -1)
LOOK(int, stat64, (const char *a, struct stat64 *s), (a, s), look("stat", AT_FDCWD, a), -1)
LOOK(int, lstat64, (const char *a, struct stat64 *s), (a, s), look("stat", AT_FDCWD, a), -1)
LOOK(DIR *, opendir, (const char *a), (a), look("list", AT_FDCWD, a), 0)

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    int changes = flags & O_TRUNC || (flags & O_CREAT && access(path, F_OK));
    int fails = changes ? step("create", AT_FDCWD, path, 0) : look("open", AT_FDCWD, path);
    return fails ? -1 : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

/* Preloaded, it moves the time of day by CLOCK_SHIFT seconds. Sleeps and the times of files stay as they are. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
  const char *shift = getenv("CLOCK_SHIFT");
  int failed = syscall(SYS_clock_gettime, clock, now);
  if (!failed && shift && clock == CLOCK_REALTIME) now->tv_sec += atol(shift);
  return failed;
}

// An echo server with a child for each connection. Usage: server IP PORT [OPTION]...
// It adds the number of each of its lasting processes to the file "pids".
//
//   burn=US   use that much CPU time for each 64 bytes
//   spin=US   the same in user space, in the function `spin`
//   touch=MB  use that much memory in each child
//   late=MS   listen at once, and answer only after that
//   die=N     print a last line and exit with status 3 after so many reads on one connection
//   reap      wait for the children, whose times the kernel otherwise discards
//   threads   use threads in place of children
//   udp       echo datagrams
//   chatty    print a kilobyte for each read
//   roam      take all CPUs once a second client has connected
//   stubborn  ignore SIGTERM
//   escape    also start a grandchild in a session of its own
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char **options;
static long burn_us, spin_us, touch_mb, most_reads, is_chatty;

// The option's number, 1 if it has none, or 0 if it is absent.
static long option(const char *name) {
    size_t length = strlen(name);
    for (char **word = options; *word; word++)
        if (!strncmp(*word, name, length)) return (*word)[length] ? atol(*word + length + 1) : 1;
    return 0;
}

static void note_pid(void) {
    FILE *file = fopen("pids", "a");
    if (!file) return;
    fprintf(file, "%d\n", getpid());
    fclose(file);
}

static int64_t cpu_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

__attribute__((noinline)) static void spin(void) {
    for (int turn = 0; turn < 400000; turn++) __asm__ volatile("");
}

static void work(ssize_t bytes) {
    // What one request overpays, the next ones save. Each spin is long, so that the clock takes little.
    static _Thread_local int64_t owed;
    for (owed += spin_us * 1000 * bytes / 64; owed > 0; owed -= cpu_time()) {
        owed += cpu_time();
        spin();
    }
    if (is_chatty) fprintf(stderr, "%01000zd\n", bytes);
    if (!burn_us) return;
    int64_t end = cpu_time() + burn_us * 1000 * bytes / 64;
    while (cpu_time() < end) {}
}

static void *serve(void *argument) {
    int stream = (intptr_t)argument, on = 1;
    char buffer[4096];
    setsockopt(stream, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (touch_mb) memset(options[-1] = malloc(touch_mb << 20), 1, touch_mb << 20);
    ssize_t size;
    for (long reads = 1; (size = read(stream, buffer, sizeof buffer)) > 0; reads++) {
        if (reads == most_reads) {
            fputs("out of luck\n", stderr);
            exit(3);
        }
        work(size);
        if (send(stream, buffer, size, MSG_NOSIGNAL) != size) break;
    }
    close(stream);
    return NULL;
}

static void serve_datagrams(int socket) {
    for (char buffer[4096];;) {
        struct sockaddr_in from;
        socklen_t length = sizeof from;
        ssize_t size = recvfrom(socket, buffer, sizeof buffer, 0, (void *)&from, &length);
        work(size);
        sendto(socket, buffer, size, 0, (void *)&from, length);
    }
}

static void reap(int signal) {
    (void)signal;
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
}

int main(int count, char **words) {
    if (count < 3) return 2;
    options = words + 3;
    burn_us = option("burn"), spin_us = option("spin"), touch_mb = option("touch");
    most_reads = option("die"), is_chatty = option("chatty");
    if (!option("threads")) signal(SIGCHLD, option("reap") ? reap : SIG_IGN);
    if (option("stubborn")) signal(SIGTERM, SIG_IGN);
    note_pid();
    if (option("escape") && !fork()) {
        if (fork()) _exit(0);
        setsid();
        note_pid();
        for (;;) pause();
    }

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(words[2]))};
    inet_pton(AF_INET, words[1], &address.sin_addr);
    int listener = socket(AF_INET, option("udp") ? SOCK_DGRAM : SOCK_STREAM, 0), on = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (void *)&address, sizeof address)) return perror("bind"), 1;
    listen(listener, 1024);
    socklen_t length = sizeof address;
    getsockname(listener, (void *)&address, &length);
    printf("listening on %s:%d\n", words[1], ntohs(address.sin_port));
    fflush(stdout);
    usleep(option("late") * 1000);
    if (option("udp")) serve_datagrams(listener);

    for (long clients = 1;; clients++) {
        intptr_t stream = accept(listener, NULL, NULL);
        if (stream < 0) continue;
        if (clients == 2 && option("roam")) {
            cpu_set_t all;
            memset(&all, 0xff, sizeof all);
            sched_setaffinity(0, sizeof all, &all);
        }
        pthread_t thread;
        if (option("threads")) {
            if (!pthread_create(&thread, NULL, serve, (void *)stream)) pthread_detach(thread);
        } else if (fork()) {
            close(stream);
        } else {
            if (option("escape")) note_pid();
            serve((void *)stream);
            _exit(0);
        }
    }
}

/* A fork server. Loading the program's libraries takes as long as a small run, so the program is started
 * once, and the shim forks it just before main() for each request that arrives on a socket. */
#ifndef FDK_TESTS_FAULTS_SERVER_H
#define FDK_TESTS_FAULTS_SERVER_H

enum { SERVER_DESCRIPTOR = 101, MOST_WORDS = 64 };

/* The run starts in the test's working folder. The answer is an int: its status, as waitpid() gives it. */
struct request {
    int spec, output, log; /* descriptors of the test's */
    char arguments[1024];  /* with single spaces between them */
};

/* Returns only in a forked child, with argc. The caller sets words[0]. */
int serve(char *words[MOST_WORDS]);

#endif

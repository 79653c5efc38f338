/* A polynomial without a constant term, as for beam hardening correction. */
#ifndef FDK_CORE_POLYNOMIAL_H
#define FDK_CORE_POLYNOMIAL_H

enum { MOST_TERMS = 8 };

struct polynomial {
    int count;                       /* 0: none was given */
    double coefficients[MOST_TERMS]; /* of x, x^2, ... */
};

#endif

/* Demangles C++ names and Rust's, in both of its schemes. */
#ifndef SYMBOLS_DEMANGLE_H
#define SYMBOLS_DEMANGLE_H

/* A string to free, or NULL if the name is not mangled. Rust's names lose their hash. */
char *demangle(const char *name);

#endif

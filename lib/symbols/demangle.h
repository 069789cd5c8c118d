/* Demangles C++ names and Rust's, in both of its schemes. Each result is a string to free. */
#ifndef SYMBOLS_DEMANGLE_H
#define SYMBOLS_DEMANGLE_H

/* NULL if the name is not mangled, or if libiberty cannot read it. Rust's names lose their hash. */
char *demangle_whole(const char *name);

/*
 * Else as much of a C++ name as libiberty can read, such as shop::weigh<...>. It does not know how
 * clang 18 and later mangle constraints and the types of template parameters.
 */
char *demangle(const char *name);

#endif

/*
 * Upper bounds on the input, so that a damaged or hostile file cannot take unbounded memory or
 * time. docs/limits.md states them for users.
 */
#ifndef BASE_BOUNDS_H
#define BASE_BOUNDS_H

#define LIMIT_SECTION_BYTES (512U << 20) /* one unwind table, stored or decompressed */
#define LIMIT_EXPANSION 64U		 /* a decompressed table's size / its file's size */
#define LIMIT_CODE_BYTES (4ULL << 30)	 /* executable bytes in one file */
#define LIMIT_HEADERS 65536U		 /* sections, and segments, in one file */
#define LIMIT_BLOB_BYTES (256U << 20)
#define LIMIT_ROWS (1U << 25)
#define LIMIT_RULES (1U << 20)
#define LIMIT_STATE_NESTING 1024 /* depth of the DW_CFA_remember_state stack */
#define LIMIT_BUILD_ID_BYTES 64

/* For one archive that is given to `deltac build`, with all that is nested in it. */
#define LIMIT_ARCHIVE_NESTING 8
#define LIMIT_ARCHIVE_FILTERS 3 /* compressions around one archive; RPM's headers count */
#define LIMIT_MANIFEST_BYTES (4U << 20)
#define LIMIT_ALL_MANIFEST_BYTES (16U << 20)
#define LIMIT_SPOOLED_MEMORY_BYTES (1ULL << 30)
#define LIMIT_RPM_HEADER_BYTES (256U << 20)
#define LIMIT_MEMBER_BYTES (4ULL << 30)	    /* one ELF file */
#define LIMIT_UNPACKED_BYTES (2ULL << 30)   /* all that is decompressed, and on top of that... */
#define LIMIT_UNPACKED_RATIO 200U	    /* ...this many times the archive's size */
#define LIMIT_MEMBERS (1U << 18)	    /* ELF files, their hard links, and damaged archives */
#define LIMIT_MEMBER_NAME_BYTES (64U << 20) /* the names of those */

#endif

/* SPDX-License-Identifier: MIT */
/* How a folder of pins describes itself. format-spec/maps.md has the whole of it. */
#ifndef DELTAC_PINS_H
#define DELTAC_PINS_H

#include <deltac/rule.h>

enum deltac_layout {
	DELTAC_LAYOUT_OTEL2024 = 1,
	DELTAC_LAYOUT_OTEL2026,
	DELTAC_LAYOUT_NATIVE,
};

/* The versions of pins in OpenTelemetry's layouts, and in the native one. */
#define DELTAC_PINS_VERSION 1
#define DELTAC_NATIVE_PINS_VERSION 2

/* The one value of the ARRAY pinned as deltac_meta. */
struct deltac_meta {
	__u32 version; /* 0 while the pins are being made or destroyed */
	__u32 layout;  /* enum deltac_layout */
	__u32 machine; /* ELF e_machine */
	__u32 zero;
};

#endif

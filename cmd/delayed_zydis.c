/* The functions of Zydis that the command uses, each with its result and its parameters. */
#include <Zydis/Zydis.h>

#include "config.h"
#include "delayed.h"

/* clang-format off */
#define FUNCTIONS(X) \
	X(ZydisDecoderDecodeInstruction, ZyanStatus, const ZydisDecoder *, \
	  ZydisDecoderContext *, const void *, ZyanUSize, ZydisDecodedInstruction *) \
	X(ZydisDecoderDecodeOperands, ZyanStatus, const ZydisDecoder *, \
	  const ZydisDecoderContext *, const ZydisDecodedInstruction *, ZydisDecodedOperand *, \
	  ZyanU8) \
	X(ZydisDecoderInit, ZyanStatus, ZydisDecoder *, ZydisMachineMode, ZydisStackWidth) \
	X(ZydisRegisterGetLargestEnclosing, ZydisRegister, ZydisMachineMode, ZydisRegister)
/* clang-format on */

DELAYED_LIBRARY(zydis, ZYDIS_SONAME, FUNCTIONS)

#define FORWARD(...) DELAYED_FUNCTION(delayed_load_zydis, zydis, __VA_ARGS__)
FUNCTIONS(FORWARD)

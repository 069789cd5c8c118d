// What gcc writes for a frame that holds one SVE vector: the CFA is sp + 16 + 8 * VG.
	.arch armv8.2-a+sve
	.text
	.cfi_startproc
	str x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x30, -16
fixed: // expect: cfa=sp+16 ra=[cfa-16] fp=same
	addvl sp, sp, -1
	.cfi_escape 0x0f, 10, 0x8f, 0, 0x92, 0x2e, 0, 0x38, 0x1e, 0x23, 16, 0x22
scaled: // expect: unsupported sve
	addvl sp, sp, 1
	.cfi_def_cfa sp, 16
fixed_again: // expect: cfa=sp+16 ra=[cfa-16] fp=same
	ret
	.cfi_endproc

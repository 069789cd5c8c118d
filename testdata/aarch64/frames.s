// Frame records, signed return addresses, and the three meanings of "x30 is not saved".
	.text
	.cfi_startproc
leaf:		// expect: cfa=sp+0 ra=x30 fp=same
	ret
	.cfi_endproc
gap:		// expect: none
	udf 0

	.cfi_startproc
	hint 25		// paciasp
	.cfi_negate_ra_state
signed:		// expect: cfa=sp+0 ra=x30 fp=same
	stp x29, x30, [sp, -64]!
	.cfi_def_cfa_offset 64
	.cfi_offset x29, -64
	.cfi_offset x30, -56
record:		// expect: cfa=sp+64 ra=[cfa-56] fp=[cfa-64]
	mov x29, sp
	.cfi_def_cfa_register x29
framed:		// expect: cfa=x29+64 ra=[cfa-56] fp=[cfa-64]
	ldp x29, x30, [sp], 64
	.cfi_def_cfa sp, 0
	.cfi_restore x29
	.cfi_restore x30
restored:	// expect: cfa=sp+0 ra=x30 fp=same
	hint 29		// autiasp
	.cfi_negate_ra_state
	ret
	.cfi_endproc

	.cfi_startproc
	.cfi_b_key_frame
	stp x20, x30, [sp, -32]!
	.cfi_def_cfa_offset 32
	.cfi_offset x20, -32
	.cfi_offset x30, -24
x30_alone:	// expect: cfa=sp+32 ra=[cfa-24] fp=same
	stp x29, x30, [sp, 16]
	.cfi_offset x29, -16
	.cfi_offset x30, -8
record_on_top:	// expect: cfa=sp+32 ra=[cfa-8] fp=[cfa-16]
	ldp x29, x30, [sp, 16]
	.cfi_same_value x29
	.cfi_same_value x30
same_value:	// expect: cfa=sp+32 ra=x30 fp=same
	mov x9, x30
	.cfi_register x30, x9
ra_in_x9:	// expect: cfa=sp+32 ra=x9 fp=same
	mov x30, 0
	.cfi_undefined x30
root:		// expect: stop
	blr x0
	.cfi_endproc

// glibc's rawmemchr keeps its return address in x15 and says so in the CIE.
	.cfi_startproc
	.cfi_return_column x15
other_column:	// expect: cfa=sp+0 ra=x15 fp=same
	ret x15
	.cfi_endproc

// An SVE frame: the CFA is sp + 8 * VG, where VG is the vector length.
	.cfi_startproc
	.cfi_escape 0x0f, 8, 0x8f, 0, 0x92, 46, 0, 0x38, 0x1e, 0x22
scalable:	// expect: unsupported
	ret
	.cfi_endproc

	.cfi_startproc
	.cfi_signal_frame
signal_return:	// expect: signal
	mov x8, 139
	svc 0
	.cfi_endproc

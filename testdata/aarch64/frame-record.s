// The word below the saved x30 is the caller's x29 only when the CFI says so,
// whichever register the CFA is based on.
	.text
	.type no_record, %function
no_record: // expect: cfa=sp+0 ra=x30 fp=same
	.cfi_startproc
	stp x19, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x19, -16
	.cfi_offset x30, -8
x19_below_x30: // expect: cfa=sp+16 ra=[cfa-8] fp=same
	bl with_record
	ldp x19, x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore x19
	.cfi_restore x30
	ret
	.cfi_endproc
	.size no_record, .-no_record

	.type with_record, %function
with_record: // expect: cfa=sp+0 ra=x30 fp=same
	.cfi_startproc
	sub sp, sp, 80
	.cfi_def_cfa_offset 80
room_only: // expect: cfa=sp+80 ra=x30 fp=same
	stp x29, x30, [sp, 32]
	.cfi_offset x29, -48
	.cfi_offset x30, -40
record_by_sp: // expect: cfa=sp+80 ra=[cfa-40] fp=[cfa-48]
	add x29, sp, 32
	.cfi_def_cfa x29, 48
record_by_fp: // expect: cfa=x29+48 ra=[cfa-40] fp=[cfa-48]
	blr x0
	.cfi_def_cfa sp, 80
epilogue: // expect: cfa=sp+80 ra=[cfa-40] fp=[cfa-48]
	ldp x29, x30, [sp, 32]
	.cfi_restore x29
	.cfi_restore x30
	add sp, sp, 80
	.cfi_def_cfa_offset 0
	ret
	.cfi_endproc
	.size with_record, .-with_record

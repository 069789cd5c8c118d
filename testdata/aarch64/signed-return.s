// Return-address signing. Opcode 0x2d takes no operand and changes no rule
// (on SPARC the same number means a register window). The B key adds the
// letter 'B', with no data, to the CIE augmentation.
	.arch armv8.5-a
	.text
	.type key_a, %function
key_a: // expect: cfa=sp+0 ra=x30 fp=same
	.cfi_startproc
	paciasp
	.cfi_negate_ra_state
a_signed: // expect: cfa=sp+0 ra=x30 fp=same
	stp x29, x30, [sp, -32]!
	.cfi_def_cfa_offset 32
	.cfi_offset x29, -32
	.cfi_offset x30, -24
a_saved: // expect: cfa=sp+32 ra=[cfa-24] fp=[cfa-32]
	ldp x29, x30, [sp], 32
	.cfi_def_cfa_offset 0
	.cfi_restore x29
	.cfi_restore x30
	autiasp
	.cfi_negate_ra_state
a_checked: // expect: cfa=sp+0 ra=x30 fp=same
	ret
	.cfi_endproc
	.size key_a, .-key_a

	.type key_b, %function
key_b: // expect: cfa=sp+0 ra=x30 fp=same
	.cfi_startproc
	.cfi_b_key_frame
	pacibsp
	.cfi_negate_ra_state
	stp x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
b_saved: // expect: cfa=sp+16 ra=[cfa-8] fp=[cfa-16]
	ldp x29, x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore x29
	.cfi_restore x30
b_restored: // expect: cfa=sp+0 ra=x30 fp=same
	retab
	.cfi_endproc
	.size key_b, .-key_b

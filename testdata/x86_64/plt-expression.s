# Two lazy-binding tables laid out by hand. Each uses the expression
#   CFA = rsp + 8 + (((rip & 15) >= T) << 3)
# with T = 11 for classic slots and T = 9 for IBT slots. The word "plt" means
# T = 11 only: it is wrong at bytes 9 and 10 of an IBT slot.
	.macro slot_rule t
	.cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x30+\t, 0x2a, 0x33, 0x24, 0x22
	.endm
	.text
	.balign 16
	.cfi_startproc
	.cfi_def_cfa_offset 16
header: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	push table+8(%rip)
	.cfi_def_cfa_offset 24
header_jump: # expect: cfa=rsp+24 ra=[cfa-8] fp=same
	jmp *table+16(%rip)
	.balign 16
	slot_rule 11
slot: # expect: plt
	jmp *table+24(%rip)
	.byte 0x68, 0, 0, 0, 0		# push $0, five-byte form
slot_pushed: # expect: plt
	{disp32} jmp header
	.cfi_endproc

	.balign 16
	.cfi_startproc
	slot_rule 9
ibt_slot: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	endbr64
	.byte 0x68, 1, 0, 0, 0		# push $1, five-byte form
ibt_slot_pushed: # expect: cfa=rsp+16 ra=[cfa-8] fp=same
	{disp32} jmp header
	xchg %ax, %ax
	.cfi_endproc

	.data
table:	.quad 0, 0, 0, 0

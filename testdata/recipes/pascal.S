// Free Pascal's .debug_frame: a reader that trusts the length's form finds addresses shifted.
	.text
procedure:
	push %rbp
	pop %rbp
	ret
end:

	.section .debug_frame, ""
	.long 1f - . - 4, -1
	.byte 1, 0, 1, 0x7c, 16, 0x0c, 7, 8, 0x05, 16, 2
	.balign 4, 0
1:	.long 2f - . - 4
	.quad 0, procedure, end - procedure
	.byte 0x41, 0x0e, 16
	.balign 4, 0
2:

/* A line table with PADDING bytes of a vendor's extended opcode between its two rows. */
	.text
	.type	first, @function
first:	nop
	ret
	.size	first, 2

	.section .debug_abbrev
	/* DW_TAG_compile_unit: DW_AT_stmt_list, DW_AT_low_pc and DW_AT_high_pc. */
	.byte	1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x0b, 0, 0, 0

	.section .debug_info
	.long	2f - 1f
1:	.short	4
	.long	0
	.byte	8, 1
	.long	0
	.quad	first
	.byte	2
2:
	.section .debug_line
	.long	4f - 1f
1:	.short	4
	.long	3f - 2f
2:	.byte	1, 1, 1, -5, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0
	.asciz	"/src/a.zig"
	.byte	0, 0, 0, 0
	/* DW_LNE_set_address, with a length of two bytes; advance_line; copy. */
3:	.byte	0, 0x89, 0, 2
	.quad	first
	.byte	3, 9, 1
	.byte	0
	.uleb128 PADDING
	.fill	PADDING, 1, 0x80
	/* advance_pc; advance_line; copy; advance_pc; DW_LNE_end_sequence. */
	.byte	2, 1, 3, 10, 1, 2, 1, 0, 1, 1
4:

# Rows at the edges of 64 KiB pages, and pages with no row of their own.
	.text
	.balign 0x10000
	.cfi_startproc
page_start:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.fill 0xffff, 1, 0x90

# These two rows look mergeable, but the pages after them are empty, and there the unwinder
# would measure the merge distance wrongly.
	.cfi_def_cfa_offset 16
page_end:	# expect: cfa=rsp+16 ra=[cfa-8] fp=same
	nop
next_page:	# expect: cfa=rsp+16 ra=[cfa-8] fp=same
	nop
	.cfi_def_cfa_offset 24
	.fill 0xffff, 1, 0x90
empty_page:	# expect: cfa=rsp+24 ra=[cfa-8] fp=same
	.fill 0xffff, 1, 0x90
last_byte:	# expect: cfa=rsp+24 ra=[cfa-8] fp=same
	nop
	.cfi_endproc
gap_start:	# expect: none
	.fill 0x10000, 1, 0xcc
page_of_gap:	# expect: none
	.fill 0x1fff0, 1, 0xcc

	.cfi_startproc
after_long_gap:	# expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.fill 16, 1, 0x90
	.cfi_endproc
past_last_page:	# expect: none
	int3

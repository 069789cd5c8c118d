# Offsets that do not fit 16 bits, signed or unsigned, must survive whole.
	.text
	.type big_frame, @function
big_frame: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	.cfi_startproc
	sub $32752, %rsp
	.cfi_def_cfa_offset 32760
under_32k: # expect: cfa=rsp+32760 ra=[cfa-8] fp=same
	push %rax
	.cfi_def_cfa_offset 32768
at_32k: # expect: cfa=rsp+32768 ra=[cfa-8] fp=same
	sub $32768, %rsp
	.cfi_def_cfa_offset 65536
at_64k: # expect: cfa=rsp+65536 ra=[cfa-8] fp=same
	push %rbp
	.cfi_def_cfa_offset 65544
	.cfi_offset %rbp, -65544
far_fp: # expect: cfa=rsp+65544 ra=[cfa-8] fp=[cfa-65544]
	sub $1048576, %rsp
	.cfi_def_cfa_offset 1114120
over_1m: # expect: cfa=rsp+1114120 ra=[cfa-8] fp=[cfa-65544]
	add $1114112, %rsp
	.cfi_def_cfa_offset 8
	.cfi_restore %rbp
released: # expect: cfa=rsp+8 ra=[cfa-8] fp=same
	ret
	.cfi_endproc
	.size big_frame, .-big_frame

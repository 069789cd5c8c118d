/*
 * Usage: openssl ROUNDS
 * Runs OpenSSL's ciphers, digests and big numbers. Copies of its methods bypass the providers,
 * whose set-up takes millions of instructions.
 */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/bn.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/obj_mac.h>
#include <stdlib.h>

static unsigned char key[64] = "the first half of it, which differs from the second";
static unsigned char in[1024], out[sizeof(in) + 64];

static void run_cipher(const EVP_CIPHER *method, int encrypts)
{
	EVP_CIPHER *copy = EVP_CIPHER_meth_dup(method);
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
	int size;

	if (copy && EVP_CipherInit_ex(context, copy, NULL, key, key, encrypts)) {
		EVP_CipherUpdate(context, out, &size, in, 592);
		EVP_CipherUpdate(context, out, &size, in, 48);
	}
	EVP_CIPHER_CTX_free(context);
	EVP_CIPHER_meth_free(copy);
}

static void run_digest(const EVP_MD *method)
{
	EVP_MD *copy = EVP_MD_meth_dup(method);
	EVP_MD_CTX *context = EVP_MD_CTX_new();

	if (!EVP_MD_meth_set_app_datasize(copy, 1024) || !EVP_DigestInit_ex(context, copy, NULL) ||
	    !EVP_DigestUpdate(context, in, 520) || !EVP_DigestFinal_ex(context, out, NULL))
		abort();
	EVP_MD_CTX_free(context);
	EVP_MD_meth_free(copy);
}

static void run_numbers(BN_CTX *context, int bytes, int exponent_bytes)
{
	BIGNUM *modulus = BN_bin2bn(in, bytes, NULL), *base = BN_bin2bn(in + 1, bytes, NULL);
	BIGNUM *exponent = BN_bin2bn(in, exponent_bytes, NULL), *result = BN_new();

	BN_set_bit(modulus, 0);
	BN_mod_exp_mont_consttime(result, base, exponent, modulus, context, NULL);
	BN_GF2m_mod_mul(result, exponent, exponent, (BIGNUM *)BN_value_one(), context);
	BN_free(modulus);
	BN_free(base);
	BN_free(exponent);
	BN_free(result);
}

static void run_curve(BN_CTX *context, const EC_GROUP *group)
{
	EC_POINT *point = EC_POINT_new(group);

	EC_POINT_dbl(group, point, EC_GROUP_get0_generator(group), context);
	EC_POINT_add(group, point, point, EC_GROUP_get0_generator(group), context);
	EC_POINT_make_affine(group, point, context);
	EC_POINT_free(point);
}

int main(int argc, char **argv)
{
	const EVP_CIPHER *ciphers[] = {
		EVP_aes_128_ecb(),
		EVP_aes_128_cbc(),
		EVP_aes_256_ctr(),
		EVP_aes_128_gcm(),
		EVP_aes_128_xts(),
		EVP_aes_128_ocb(),
		EVP_camellia_128_cbc(),
		EVP_chacha20_poly1305(),
		EVP_aes_128_cbc_hmac_sha1(),
		EVP_rc4(),
		EVP_aes_128_cbc_hmac_sha256(),
	};
	const EVP_MD *digests[] = { EVP_md5(), EVP_sha1(), EVP_sha256(), EVP_sha512(),
				    EVP_sha3_256() };
	EC_GROUP *group;
	BN_CTX *context;

	OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
				    OPENSSL_INIT_NO_ATEXIT,
			    NULL);
	group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	context = BN_CTX_new();
	for (size_t i = 0; i < sizeof(in); i++)
		in[i] = 0xf1 - i % 97;
	for (long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1; rounds > 0; rounds--) {
		for (size_t i = 0; i < 2 * sizeof(ciphers) / sizeof(ciphers[0]); i++)
			if (ciphers[i / 2])
				run_cipher(ciphers[i / 2], i % 2 != 0);
		for (size_t i = 0; i < sizeof(digests) / sizeof(digests[0]); i++)
			run_digest(digests[i]);
		run_numbers(context, 40, 1);
		run_numbers(context, 64, 1);
		run_curve(context, group);
	}
	return 0;
}

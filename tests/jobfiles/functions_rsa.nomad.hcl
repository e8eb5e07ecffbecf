# Functions: decryption. The key was made for this test, and guards nothing.
locals {
  key = <<EOT
-----BEGIN RSA PRIVATE KEY-----
MIICXAIBAAKBgQC9Wetmvt/5fSBZqM4IqM34MnV6kJqgSXPzBB474phQrO+6fbau
4v4hShWoLsmdGacB+CLmC/mAu//RHP6R/5tOOQRuAdWAQfInwApLyfRj3okl9vsB
+7tkWzQwYUT5CoZG3ygHC43UPTsrkruytIZKjUJZfpDQ03hQUI5BNeF/UQIDAQAB
AoGAHtkobbvJF4dYHuNOdcCyla36z7YBSv3Mgxn3pv/6mqIiCDr06TcX+eps7tJ4
jDyipcJ8RQhMZLm8KqBTpQuEjIkket/fHPooZxW7Hd7xYQkQOiLr7QXsgupUr+ah
PeIYZhuuBgivuvLF2ULs8ytonkjX0H5Gl1xLO8xc5XrzCLUCQQDfXKfkMa942kbF
cZiAfvlMcHFCuKD5ZNqhRHwE/MywTra1cB/7DsZyNB4Sd1tMBZg3xaHQ9l63sEVs
Xf7Dg6V3AkEA2QUE5wuK70d3hp2yckLZjG6Dknl6mJBNSN8VRFmFJ3/ZJXioosjE
aX6yLc5HDCY3M7/eTXRU1ew+yWntbcZTdwJBAIoQvf7B75MmaWSWiQu0cOkdAAWc
FnTSMIpKyNZUZTn+DdYtTrdjNKtXJ9eGS7q8IpEm6pU+FOI6ZU9M8rNr5pUCQAY4
BJnyVLrim2Q6JKDtlXpWuGJ8JK02hWBvNBbPUed93GUcfgicJDS5srVpUdPhTHep
Kd+iU8QFjw8KgAlDQ6UCQAdN9pBB0QG4NjMDUyEIyRwhNteVkI6Vb2CDB2mWkaDa
eyeZ5F0y9kGwLH9whoYcWi3RHq1DUBZT04+rFjoOxec=
-----END RSA PRIVATE KEY-----
EOT
}

job "functions-rsa" {
  meta {
    plain = rsadecrypt("rVqzsTMVmxIOZJbPxLQB/78A0sJUdfmpo1xViXtEVqNfQBaTzvT35K7Lc3Pcj2vLE4G3BoNppxk2d36zftqrrFRgaGJAPhbyqL7di3VLHRYirG5dPLgTFgmiheTxWBFeNOndiebwyVMS5CH9PQp9lezPRSjTjoLKs9f30HdLt2k=", local.key)
  }
}

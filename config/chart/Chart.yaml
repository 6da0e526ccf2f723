apiVersion: v2
name: holdfast
description: Keeps what is in use, removes what is dead, and leaves nothing behind.
type: application
version: 0.1.0
appVersion: dev
# The admission policy for agents needs 1.30. The -0 admits versions such as 1.30.3-eks-1.
kubeVersion: ">=1.30.0-0"

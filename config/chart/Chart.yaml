apiVersion: v2
name: holdfast
description: Keeps what is in use, removes what is dead, and leaves nothing behind.
type: application
version: 0.1.0
appVersion: dev

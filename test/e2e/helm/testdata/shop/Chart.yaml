apiVersion: v2
name: shop
version: 1.0.0
description: What popular charts do, in small. The images are acted out by kubelet.go.

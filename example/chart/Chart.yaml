apiVersion: v2
name: web
description: A small chart for the commands in graft's README
version: 0.1.0

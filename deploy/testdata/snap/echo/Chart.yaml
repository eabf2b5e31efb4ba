# A chart without defaults, which renders the values that it is given.
apiVersion: v2
name: echo
version: 0.0.0

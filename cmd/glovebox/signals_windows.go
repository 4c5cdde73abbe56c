package main

func refuseToSuspend() {}

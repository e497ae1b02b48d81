<View>
  <Labels name="spans" toName="text">
    <Label value="Ingredient" background="#2f9e44"/>
    <Label value="Tool" background="#1c7ed6"/>
  </Labels>
  <Text name="text" value="$text"/>
</View>
